//! Starting a child job.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{self, Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::fs::{Access, access};

use super::{Communicator, Intercommunicator};
use crate::config::Variable;
use crate::job::{Variables, start_up_error};
use crate::platform::Host;
use crate::{Endpoint, Error, Platform, Rank};

/// The longest word that every PMI server carries whole.
const MAX_WORD_BYTES: usize = 900;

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
        let mut plan = format!("{count}-{:016x}", endpoint.engine.host().nonce()).into_bytes();
        self.broadcast(endpoint, Rank(0), &mut plan)?;
        let name = String::from_utf8_lossy(&plan);
        let count = name.split('-').next().and_then(|count| count.parse().ok());
        let count = count.ok_or_else(|| super::astray(Rank(0)))?;
        let room = endpoint.check_room_for_peers(count);
        self.agree_on_outcome(endpoint, room)?;

        let mut children = Unmet(Vec::new());
        let args: Vec<OsString> = args.into_iter().map(|arg| arg.as_ref().to_owned()).collect();
        let started = match self.rank() {
            Rank(0) => start(endpoint, program.as_ref(), &args, count, &name, &mut children),
            _ => Ok(()),
        };
        self.agree_on_outcome(endpoint, started)?;
        let met = self.meet_children(endpoint, &name, count, |rank| children.check(rank))?;
        endpoint.registry.reap();
        endpoint.registry.children.append(&mut children.0);
        Ok(met)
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
    fn check(&mut self, rank: Rank) -> Result<(), Error> {
        match self.0.get_mut(rank.0 as usize).map(Child::try_wait) {
            Some(Ok(Some(status))) => {
                Err(Error::Spawn(format!("child {rank} ended ({status}) before its job was up")))
            }
            _ => Ok(()),
        }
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
    program: &OsStr,
    args: &[OsString],
    count: u32,
    name: &str,
    children: &mut Unmet,
) -> Result<(), Error> {
    // Hydra ends the whole job over a program that it cannot find.
    let path = locate(program)
        .ok_or_else(|| Error::Spawn(format!("{program:?} is no program that this user can run")))?;
    if count == 0 {
        return Err(Error::Spawn("a job needs at least one rank".to_owned()));
    }
    // A launcher that has other machines might choose one of those.
    let is_on_one_machine = endpoint.job().local_ranks().len() == endpoint.size() as usize;
    let directory = env::current_dir().unwrap_or_default();
    let words = [directory.as_os_str(), path.as_os_str()].into_iter();
    let words: Option<Vec<_>> =
        words.chain(args.iter().map(OsString::as_os_str)).map(plain).collect();
    if let (Some(launcher), Some(words), true) =
        (&mut endpoint.listeners.launcher, words, is_on_one_machine)
        && launcher.spawn(&words[1..], words[0], count, name).map_err(as_spawn_error)?
    {
        return Ok(());
    }
    for rank in 0..count {
        let mut command = Command::new(&path);
        command.args(args).stdin(Stdio::null());
        for variable in Variable::all().iter().filter(|v| v.setting == Some("bootstrap")) {
            command.env_remove(&variable.name);
        }
        command.env(Variables::SPAWN_PARENT, name).env(Variables::SPAWN_RANK, rank.to_string());
        let child = command.env(Variables::SPAWN_SIZE, count.to_string()).spawn();
        children.0.push(child.map_err(|error| Error::Spawn(format!("{program:?}: {error}")))?);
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

/// Finds a program as a shell does.
fn locate(program: &OsStr) -> Option<PathBuf> {
    let folders: Vec<_> = if program.as_encoded_bytes().contains(&b'/') {
        vec![PathBuf::new()]
    } else {
        env::split_paths(&env::var_os("PATH")?).collect()
    };
    let can_run = |path: &Path| path.is_file() && access(path, Access::EXEC_OK).is_ok();
    let mut paths = folders.into_iter().map(|folder| folder.join(program));
    path::absolute(paths.find(|path| can_run(path))?).ok()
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
