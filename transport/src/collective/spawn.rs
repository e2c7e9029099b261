//! Starting a child job.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{self, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::fs::{Access, access};

use super::{Communicator, Intercommunicator, port};
use crate::config::Variable;
use crate::endpoint::{Driver, block};
use crate::job::{Variables, start_up_error};
use crate::platform::Host;
use crate::schedule::Purpose;
use crate::{Endpoint, Error, Linux, Platform, Rank};

/// The longest word that every PMI server carries whole.
const MAX_WORD_BYTES: usize = 900;

impl<P: Platform> Endpoint<P> {
    /// Fails unless the settings leave room for `count` more peers from outside the job.
    fn check_room_for_peers(&self, count: u32) -> Result<(), Error> {
        let dynamic = self.engine.linked().filter(|rank| rank.0 >= self.size());
        let (dynamic, settings) =
            (dynamic.count() as u64 + u64::from(count), self.engine.settings());
        if dynamic > settings.extra_procs.into() {
            return Err(Error::TooManyPeers {
                limit: settings.extra_procs,
                setting: "extra_procs",
            });
        }
        if dynamic + self.job.local_ranks().len() as u64 > settings.max_procs.into() {
            return Err(Error::TooManyPeers { limit: settings.max_procs, setting: "max_procs" });
        }
        Ok(())
    }
}

impl Communicator {
    /// Starts `count` processes that run `program` as a new job, and waits until each has called
    /// [`Endpoint::init`]. They find this side as their [`parent`](Endpoint::parent).
    ///
    /// Every member calls it, and the arguments of rank 0 count. The launcher starts the processes if
    /// it offers to, and otherwise rank 0 does. They run in its directory, on its machine.
    ///
    /// ```no_run
    /// use shmlink::{Any, Endpoint, Rank, Tag};
    ///
    /// let mut endpoint = Endpoint::init()?;
    /// if let Some(parent) = endpoint.parent() {
    ///     parent.send(&mut endpoint, Rank(0), Tag(0), b"ready")?;
    /// } else {
    ///     let myself = std::env::current_exe()?;
    ///     let workers = endpoint.self_communicator().spawn(&mut endpoint, myself, ["--fast"], 4)?;
    ///     let first = workers.recv(&mut endpoint, Any, Tag(0))?;
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Spawn`] and [`Error::TooManyPeers`], which the other members get as
    /// [`Error::Abandoned`] and which leave the communicator working; and those of a
    /// [collective call](Self#collective-calls).
    pub fn spawn(
        &self,
        endpoint: &mut Endpoint,
        program: impl AsRef<OsStr>,
        args: impl IntoIterator<Item = impl AsRef<OsStr>>,
        count: u32,
    ) -> Result<Intercommunicator, Error> {
        self.spawn_all(endpoint, Rank(0), Ok(vec![Program::new(program, args, count)]))
    }

    pub(crate) fn spawn_all(
        &self,
        driver: &mut impl Driver<Platform = Linux>,
        root: Rank,
        programs: Result<Vec<Program>, Error>,
    ) -> Result<Intercommunicator, Error> {
        self.check_one_machine(driver).map_err(|error| Error::Spawn(error.to_string()))?;
        let is_root = self.rank() == root;
        let counts = programs.iter().flatten().filter(|_| is_root).map(|program| program.count);
        let mut count = [counts.fold(0, u32::saturating_add)];
        block!(self.run_all_reduce(&mut *driver, (&mut count, Purpose::Spawn), u32::max))?;
        let room = driver.with(|endpoint| endpoint.check_room_for_peers(count[0]));
        self.agree_on_outcome(driver, room)?;

        let nonce = driver.with(|endpoint| Ok(endpoint.engine.host().nonce()))?;
        let (name, mut children) = (format!("spawn-{nonce:016x}"), Unmet(Vec::new()));
        let started = match is_root {
            true => port::open(driver, &name).and(programs).and_then(|programs| {
                driver.with(|endpoint| start(endpoint, &programs, (count[0], &name), &mut children))
            }),
            false => Ok(()),
        };
        let met = self.agree_on_outcome(driver, started).and_then(|()| {
            self.await_children(driver, (root, &name, count[0]), || children.check())
        });
        let closed = if is_root { port::close(driver, &name) } else { Ok(()) };
        let met = met.and_then(|met| closed.map(|()| met))?;
        driver.with(|Endpoint { registry, .. }| {
            registry.reap();
            registry.children.append(&mut children.0);
            Ok(met)
        })
    }
}

/// One of the programs of a new job.
pub struct Program {
    name: OsString,
    args: Vec<OsString>,
    count: u32,
    /// Where it is looked for, in order.
    pub folders: Vec<PathBuf>,
    /// Where it runs.
    pub directory: PathBuf,
}

impl Program {
    /// It is looked for as a shell would, and runs in this process's directory.
    pub fn new(
        name: impl AsRef<OsStr>,
        args: impl IntoIterator<Item = impl AsRef<OsStr>>,
        count: u32,
    ) -> Self {
        let name = name.as_ref().to_owned();
        let folders = match name.as_encoded_bytes().contains(&b'/') {
            true => vec![PathBuf::new()],
            false => env::var_os("PATH").iter().flat_map(env::split_paths).collect(),
        };
        let args = args.into_iter().map(|arg| arg.as_ref().to_owned()).collect();
        Self { name, args, count, folders, directory: PathBuf::from(".") }
    }

    /// Its file and its directory. Hydra ends the whole job over one that it cannot find.
    fn locate(&self) -> Result<[PathBuf; 2], Error> {
        let Self { name, directory, .. } = self;
        let can_run = |path: &PathBuf| path.is_file() && access(path, Access::EXEC_OK).is_ok();
        let path = self.folders.iter().map(|folder| folder.join(name)).find(can_run);
        let path = path.and_then(|path| path::absolute(path).ok());
        let path = path.ok_or_else(|| format!("{name:?} is no program that this user can run"));
        let found = path::absolute(directory).ok().filter(|path| path.is_dir());
        let found = found.ok_or_else(|| format!("{directory:?} is no directory"));
        Ok([path.map_err(Error::Spawn)?, found.map_err(Error::Spawn)?])
    }
}

impl<P: Platform> Endpoint<P> {
    /// The processes that [spawned](Communicator::spawn) this job, if any did.
    pub fn parent(&self) -> Option<Intercommunicator> {
        self.parent.clone().map(Intercommunicator::of_spaces)
    }
}

/// The last step in the start-up of a spawned job.
pub(crate) fn meet_parent<P: Platform>(
    endpoint: &mut Endpoint<P>,
    name: &str,
) -> Result<(), Error> {
    let parent = endpoint.world().meet_parents(endpoint, name).map_err(|error| {
        start_up_error!(
            "the job that spawned this one does not answer ({error}); \
             if one of its children started this program, set SHMLINK_BOOTSTRAP=alone"
        )
    })?;
    endpoint.parent = Some(parent.into_spaces());
    Ok(())
}

/// Children that this process has started, and that are killed unless they turn up.
struct Unmet(Vec<Child>);

impl Unmet {
    fn check(&mut self) -> Result<(), Error> {
        for (rank, child) in self.0.iter_mut().enumerate() {
            if let Ok(Some(status)) = child.try_wait() {
                let why = format!("child {rank} ended ({status}) before its job was up");
                return Err(Error::Spawn(why));
            }
        }
        Ok(())
    }
}

impl Drop for Unmet {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(|child| _ = child.kill());
        self.0.iter_mut().for_each(|child| _ = child.wait());
    }
}

fn start(
    endpoint: &mut Endpoint,
    programs: &[Program],
    (size, name): (u32, &str),
    children: &mut Unmet,
) -> Result<(), Error> {
    let places = programs.iter().map(Program::locate).collect::<Result<Vec<_>, _>>()?;
    if size == 0 {
        return Err(Error::Spawn("a job needs at least one rank".to_owned()));
    }
    // A launcher that has other machines might choose one of those.
    let is_on_one_machine = endpoint.job().local_ranks().len() == endpoint.size() as usize;
    let request = programs.iter().zip(&places).map(|(program, [path, directory])| {
        let words = [path.as_os_str()].into_iter().chain(program.args.iter().map(AsRef::as_ref));
        let count = Some(program.count).filter(|&count| count > 0)?;
        Some((count, plain(directory.as_os_str())?, words.map(plain).collect::<Option<_>>()?))
    });
    if let (Some(launcher), Some(request), true) =
        (&mut endpoint.listeners.launcher, request.collect::<Option<Vec<_>>>(), is_on_one_machine)
        && launcher.spawn(&request, name).map_err(as_spawn_error)?
    {
        return Ok(());
    }
    for (application, (program, [path, directory])) in programs.iter().zip(&places).enumerate() {
        let mut command = Command::new(path);
        command.args(&program.args).current_dir(directory).stdin(Stdio::null());
        for variable in Variable::all().iter().filter(|v| v.setting == Some("bootstrap")) {
            command.env_remove(&variable.name);
        }
        command.env(Variables::SPAWN_PARENT, name).env(Variables::SPAWN_SIZE, size.to_string());
        command.env(Variables::SPAWN_APPLICATION, application.to_string());
        for _ in 0..program.count {
            let child = command.env(Variables::SPAWN_RANK, children.0.len().to_string()).spawn();
            let failure = |error| Error::Spawn(format!("{:?}: {error}", program.name));
            children.0.push(child.map_err(failure)?);
        }
    }
    Ok(())
}

fn as_spawn_error(error: Error) -> Error {
    if let Error::StartUp(cause) = error { Error::Spawn(cause) } else { error }
}

/// The word, if PMI can carry it. It has no way to quote.
fn plain(word: &OsStr) -> Option<&str> {
    let is_plain = |c: char| c.is_ascii_graphic() && c != '=' && c != '\\';
    word.to_str().filter(|w| (1..=MAX_WORD_BYTES).contains(&w.len()) && w.chars().all(is_plain))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_launcher_gets_only_words_that_its_protocol_carries() {
        let longest = "x".repeat(MAX_WORD_BYTES);
        for word in ["./a.out", &longest] {
            assert_eq!(plain(word.as_ref()), Some(word));
        }
        for word in ["", "two words", "a=b", "a\\b", "é", &format!("{longest}x")] {
            assert_eq!(plain(word.as_ref()), None, "{word}");
        }
    }
}
