//! A process's side of the conversation.

use std::fmt::Display;
use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{process, thread};

use super::channel::Channel;
use super::{Line, MAPPING_KEY, Mapping};
use crate::job::{Bootstrap, Card, Directory, Environment, Launcher, Seat, start_up_error};
use crate::platform::linux::inherited_socket;
use crate::{Error, Rank};

/// Under this key a spawned job finds its parent, as MPICH's does.
const PARENT_KEY: &str = "PARENT_ROOT_PORT_NAME";
/// The longest that leaving waits for the launcher, which has nobody else to wait for.
const FINALIZE_TIMEOUT: Duration = Duration::from_secs(5);
/// The longest that a process waits to be ended, once it has asked for that.
const ABORT_TIMEOUT: Duration = Duration::from_secs(1);

/// How a process tells the launcher who it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Greeting {
    /// It need not: the launcher made this socket for this rank of a job of this size.
    Known(Rank, u32),
    /// By the number that the launcher gave it.
    Id(u32),
}

/// A session with a PMI-1 server. Dropping it finalizes, unless something has gone wrong: then it
/// hangs up, which launchers take for a crash.
pub struct Client {
    channel: Channel,
    seat: Seat,
    max_value_bytes: usize,
    is_sound: bool,
    /// How long the other ranks may take to start.
    pub start_timeout: Duration,
    /// The answer, once the launcher has been asked.
    mapping: Option<Option<Mapping>>,
    /// Slurm answers a spawn only when other cores fall free, and floods its log after a hang-up.
    is_slurm: bool,
    /// A forked child shares the socket, and must leave it alone.
    owner: u32,
}

impl Client {
    pub(in crate::job) fn connect(env: &Environment, timeout: Duration) -> Result<Self, Error> {
        static IS_TAKEN: AtomicBool = AtomicBool::new(false);
        if IS_TAKEN.swap(true, Ordering::Relaxed) {
            return Err(start_up_error!("the launcher lets each process start only one endpoint"));
        }
        let (socket, greeting) =
            Self::reach(env, timeout).inspect_err(|_| IS_TAKEN.store(false, Ordering::Relaxed))?;
        let mut client = Self::greet(socket, greeting, timeout)?;
        if env.get("PMI_SPAWNED") == Some("1") {
            client.seat.parent = client.get(PARENT_KEY)?;
        }
        Ok(client)
    }

    fn reach(env: &Environment, timeout: Duration) -> Result<(OwnedFd, Greeting), Error> {
        Ok(if env.get("PMI_FD").is_some() || env.get("PMI_PORT").is_none() {
            let fd = env.number("PMI_FD")?;
            let greeting = Greeting::Known(Rank(env.number("PMI_RANK")?), env.number("PMI_SIZE")?);
            let socket = inherited_socket(fd).map_err(|error| {
                start_up_error!(
                    "PMI_FD is {fd}, which is no open socket ({error}); \
                     if a rank started this program, set SHMLINK_BOOTSTRAP=alone"
                )
            })?;
            (socket, greeting)
        } else {
            let (address, id) = (env.text("PMI_PORT")?, env.number("PMI_ID")?);
            let socket = dial(address, timeout).map_err(|error| {
                start_up_error!("cannot reach the launcher at PMI_PORT {address:?}: {error}")
            })?;
            (socket, Greeting::Id(id))
        })
    }

    /// Opens a session on a socket. `timeout` is for each answer.
    pub fn greet(
        socket: impl Into<OwnedFd>,
        greeting: Greeting,
        timeout: Duration,
    ) -> Result<Self, Error> {
        let mut channel = Channel::new(socket.into(), timeout);
        let (rank, size) = match greeting {
            Greeting::Known(rank, size) => (rank, size),
            Greeting::Id(id) => introduce(&mut channel, id)?,
        };
        let seat = Seat::new(Launcher::Pmi, "", rank, size)?;
        let mut client = Self {
            channel,
            seat,
            max_value_bytes: 0,
            is_sound: false,
            start_timeout: timeout,
            mapping: None,
            is_slurm: false,
            owner: process::id(),
        };

        let init = Line::new("init").with("pmi_version", 1).with("pmi_subversion", 1);
        let version: u32 = field(&client.demand(&init, "response_to_init")?, "pmi_version")?;
        if version != 1 {
            return Err(start_up_error!("the launcher speaks version {version} of PMI, not 1"));
        }
        let maxes = client.demand(&Line::new("get_maxes"), "maxes")?;
        client.max_value_bytes = field(&maxes, "vallen_max")?;
        let application: i64 =
            field(&client.demand(&Line::new("get_appnum"), "appnum")?, "appnum")?;
        client.is_slurm = application == -1;
        client.seat.application = application.try_into().unwrap_or(0);
        let space = client.demand(&Line::new("get_my_kvsname"), "my_kvsname")?;
        client.seat.job = field(&space, "kvsname")?;
        Ok(client)
    }

    fn ask(&mut self, request: &str, expected: &str) -> Result<Line, Error> {
        self.is_sound = false;
        self.channel.write(request)?;
        let answer = self.channel.read(expected)?;
        self.is_sound = true;
        Ok(answer)
    }

    /// Like [`ask`](Self::ask), where no is not an answer.
    fn demand(&mut self, request: &Line, expected: &str) -> Result<Line, Error> {
        let answer = self.ask(&request.to_string(), expected)?;
        if !answer.is_success() {
            let why = answer.get("msg").map_or_else(|| answer.to_string(), |m| m.replace('_', " "));
            return Err(start_up_error!("the launcher refused {}: {why}", request.command()));
        }
        Ok(answer)
    }

    fn get(&mut self, key: &str) -> Result<Option<String>, Error> {
        let request = Line::new("get").with("kvsname", &self.seat.job).with("key", key);
        let answer = self.ask(&request.to_string(), "get_result")?;
        Ok(answer.get("value").filter(|v| answer.is_success() && !v.is_empty()).map(str::to_owned))
    }

    fn put(&mut self, key: String, value: impl Display) -> Result<(), Error> {
        let put = Line::new("put").with("kvsname", &self.seat.job).with("key", key);
        self.demand(&put.with("value", value), "put_result").map(drop)
    }

    fn mapping(&mut self) -> Result<Option<Mapping>, Error> {
        if self.mapping.is_none() {
            let parse = |text: String| {
                Mapping::parse(&text).ok_or_else(|| {
                    start_up_error!("{MAPPING_KEY} is {text:?}, which is no mapping")
                })
            };
            self.mapping = Some(self.get(MAPPING_KEY)?.map(parse).transpose()?);
        }
        Ok(self.mapping.clone().flatten())
    }

    fn card_of(&mut self, rank: Rank) -> Result<Card, Error> {
        let text = self.get(&card_key(rank))?;
        let text = text.ok_or_else(|| start_up_error!("rank {rank} published no business card"))?;
        Card::parse(text.as_bytes()).filter(|card| card.rank == rank).ok_or_else(|| {
            start_up_error!("rank {rank} does not run shmlink: its business card is {text:?}")
        })
    }

    /// Asks for the end of the whole job. No answer comes, unless it is a signal.
    pub(crate) fn abort(&mut self, status: i32) {
        self.channel.timeout = self.channel.timeout.min(ABORT_TIMEOUT);
        // To exit before the launcher has acted would show as a crash, with another status.
        let _ = self.ask(&Line::new("abort").with("exitcode", status).to_string(), "abort");
    }

    /// Asks for a job whose processes find `parent` in their key-value space. Each program is a
    /// count, a directory and the words to run there. Says whether the launcher has agreed.
    pub fn spawn(
        &mut self,
        programs: &[(u32, &str, Vec<&str>)],
        parent: &str,
    ) -> Result<bool, Error> {
        if self.is_slurm {
            return Ok(false);
        }
        let block = |((count, directory, words), place): (&(u32, &str, Vec<&str>), usize)| {
            let ((program, args), total) =
                (words.split_first().unwrap_or((&"", &[])), programs.len());
            let mut block = format!(
                "mcmd=spawn\nnprocs={count}\nexecname={program}\ntotspawns={total}\nspawnssofar={place}\n"
            );
            block.extend(args.iter().zip(1..).map(|(arg, number)| format!("arg{number}={arg}\n")));
            block
                + &format!(
                    "argcnt={}\npreput_num=1\npreput_key_0={PARENT_KEY}\npreput_val_0={parent}\n\
                 info_num=1\ninfo_key_0=wdir\ninfo_val_0={directory}\nendcmd",
                    args.len()
                )
        };
        let request = Vec::from_iter(programs.iter().zip(1..).map(block)).join("\n");
        Ok(self.ask(&request, "spawn_result")?.is_success())
    }
}

impl Bootstrap for Client {
    fn seat(&self) -> &Seat {
        &self.seat
    }

    fn exchange(&mut self, card: &Card) -> Result<Directory, Error> {
        let Seat { rank, size, .. } = self.seat;
        if card.to_string().len() >= self.max_value_bytes {
            let most = self.max_value_bytes;
            return Err(start_up_error!("the launcher's values of {most} bytes hold no card"));
        }
        self.put(card_key(rank), card)?;
        let timeout = std::mem::replace(&mut self.channel.timeout, self.start_timeout);
        let met = self.demand(&Line::new("barrier_in"), "barrier_out");
        self.channel.timeout = timeout;
        met?;

        // With a mapping each rank reads one card, and start-up is linear in the job's size.
        let Some(mapping) = self.mapping()? else {
            let cards: Result<Vec<_>, _> = (0..size).map(|rank| self.card_of(Rank(rank))).collect();
            return Ok(Directory::of(card, cards?));
        };
        let node = mapping.node_of(rank);
        let locals: Vec<_> = (0..size).map(Rank).filter(|&r| mapping.node_of(r) == node).collect();
        let lowest = self.card_of(locals[0])?;
        if lowest.machine != card.machine {
            return Err(start_up_error!(
                "the launcher put ranks {} and {rank} on one machine, but they share no sockets: \
                 give them one network namespace, or one socket_dir",
                lowest.rank
            ));
        }
        Ok(Directory { locals, secret: lowest.secret() })
    }

    fn carries_contacts(&mut self) -> Result<bool, Error> {
        let Some(mapping) = self.mapping()? else { return Ok(false) };
        let node = mapping.node_of(self.seat.rank);
        Ok((0..self.seat.size).any(|rank| mapping.node_of(Rank(rank)) != node))
    }

    fn publish_contact(&mut self, contact: &str) -> Result<(), Error> {
        self.put(contact_key(self.seat.rank), contact)
    }

    fn contact_of(&mut self, rank: Rank) -> Result<Option<String>, Error> {
        self.get(&contact_key(rank))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if process::id() != self.owner {
            return;
        }
        if self.is_sound && !thread::panicking() {
            self.channel.timeout = self.channel.timeout.min(FINALIZE_TIMEOUT);
            // Leaving is local: a launcher that has gone first is no reason to fail.
            let _ = self.ask("cmd=finalize", "finalize_ack");
        } else if !self.is_slurm {
            self.channel.hang_up();
        }
    }
}

fn card_key(rank: Rank) -> String {
    format!("P{rank}-businesscard")
}

fn contact_key(rank: Rank) -> String {
    format!("P{rank}-shmlink-contact")
}

fn field<T: std::str::FromStr>(line: &Line, key: &str) -> Result<T, Error> {
    let value = line.get(key).filter(|value| !value.is_empty()).and_then(|v| v.parse().ok());
    value.ok_or_else(|| {
        start_up_error!("the launcher gave no sound {key} in {:?}", line.to_string())
    })
}

fn introduce(channel: &mut Channel, id: u32) -> Result<(Rank, u32), Error> {
    channel.write(&Line::new("initack").with("pmiid", id).to_string())?;
    channel.read("initack")?;
    let size = field(&channel.read("set")?, "size")?;
    let rank = field(&channel.read("set")?, "rank")?;
    let _debug_level = channel.read("set")?;
    Ok((Rank(rank), size))
}

fn dial(address: &str, timeout: Duration) -> io::Result<OwnedFd> {
    let mut failure = io::ErrorKind::AddrNotAvailable.into();
    for address in address.to_socket_addrs()? {
        match TcpStream::connect_timeout(&address, timeout) {
            Ok(stream) => return stream.set_nodelay(true).map(|()| stream.into()),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}
