//! The answers to what ranks ask. Nothing here touches a socket or a process.

use std::collections::BTreeMap;

use shmlink::job::pmi::{Line, MAPPING_KEY};

use super::spawn::Spawn;

const MAX_NAME_BYTES: usize = 256;
const MAX_KEY_BYTES: usize = 64;
const MAX_VALUE_BYTES: usize = 1024;
/// In one key-value space, and among the published names.
const MAX_ENTRIES: usize = 1 << 18;

/// A rank of any job that this launcher has started.
pub(super) type Id = usize;

/// What the supervisor must do about a request.
#[derive(Debug)]
pub(super) enum Action {
    /// Only to send the replies.
    Reply,
    /// The rank has begun its session, and so owes a finalize.
    Join,
    /// The rank has finalized.
    Leave,
    Abort(u8),
    /// To start a job, and call [`Server::spawned`].
    Spawn(Spawn),
}

#[derive(Default)]
struct Space {
    name: String,
    size: u32,
    values: BTreeMap<String, String>,
    /// Values that show after the next barrier.
    pending: BTreeMap<String, String>,
    in_barrier: Vec<Id>,
    /// The first rank to leave, after which no barrier can be complete.
    left: Option<u32>,
    present: u32,
}

struct Client {
    job: usize,
    rank: u32,
    application: usize,
    spawn: Option<Spawn>,
}

#[derive(Default)]
pub(super) struct Server {
    spaces: BTreeMap<usize, Space>,
    jobs: usize,
    clients: BTreeMap<Id, Client>,
    services: BTreeMap<String, String>,
    /// For the supervisor to send.
    pub(super) replies: Vec<(Id, Line)>,
}

impl Server {
    /// Makes the key-value space of a job, and gives the job's number.
    pub(super) fn add_job(&mut self, size: u32, values: Vec<(String, String)>) -> usize {
        let job = self.jobs;
        self.jobs += 1;
        let mut values = BTreeMap::from_iter(values);
        values.insert(MAPPING_KEY.to_owned(), format!("(vector,(0,1,{size}))"));
        let name = format!("shmlink_{}_{job}", std::process::id());
        self.spaces.insert(job, Space { name, size, values, ..Space::default() });
        job
    }

    pub(super) fn add_client(&mut self, id: Id, job: usize, rank: u32, application: usize) {
        self.clients.insert(id, Client { job, rank, application, spawn: None });
        self.spaces.entry(job).and_modify(|space| space.present += 1);
    }

    /// The rank will ask nothing more.
    pub(super) fn remove_client(&mut self, id: Id) {
        let Some(Client { job, rank, .. }) = self.clients.remove(&id) else { return };
        let space = self.spaces.get_mut(&job).expect("a space lasts as long as its clients");
        space.left.get_or_insert(rank);
        space.present -= 1;
        self.replies.extend(space.settle_barrier());
        if space.present == 0 {
            self.spaces.remove(&job);
        }
    }

    /// Takes a line, without its end. An error says what was wrong with it.
    pub(super) fn hear(&mut self, id: Id, bytes: &[u8]) -> Result<Action, String> {
        let client = self.clients.get_mut(&id).ok_or("a request after finalize")?;
        if client.spawn.is_some() || bytes.trim_ascii() == Spawn::FIRST_LINE.as_bytes() {
            let text = str::from_utf8(bytes).map_err(|_| "a spawn that is not text")?;
            let is_whole = client.spawn.get_or_insert_default().read(text)?;
            return Ok(client.spawn.take_if(|_| is_whole).map_or(Action::Reply, Action::Spawn));
        }
        let request =
            Line::parse(bytes).map_err(|why| format!("a line that is no request: {why}"))?;
        let space = self.spaces.get_mut(&client.job).expect("a space lasts as long as its clients");
        let reply = match request.command() {
            "init" if request.get("pmi_version") == Some("1") => {
                let reply = yes("response_to_init").with("pmi_version", 1);
                self.replies.push((id, reply.with("pmi_subversion", 1)));
                return Ok(Action::Join);
            }
            "init" => {
                no("response_to_init", "this launcher speaks only PMI-1").with("pmi_version", 1)
            }
            "get_maxes" => yes("maxes")
                .with("kvsname_max", MAX_NAME_BYTES)
                .with("keylen_max", MAX_KEY_BYTES)
                .with("vallen_max", MAX_VALUE_BYTES),
            "get_appnum" => yes("appnum").with("appnum", client.application),
            "get_universe_size" => yes("universe_size").with("size", space.size),
            "get_my_kvsname" => yes("my_kvsname").with("kvsname", &space.name),
            "put" => store(
                "put_result",
                &mut space.pending,
                space.values.len(),
                &request,
                ["key", "value"],
            ),
            "get" => self.get(&request),
            "barrier_in" if space.in_barrier.contains(&id) => return Err("a barrier twice".into()),
            "barrier_in" => {
                space.in_barrier.push(id);
                self.replies.extend(space.settle_barrier());
                return Ok(Action::Reply);
            }
            "publish_name" | "lookup_name" | "unpublish_name" => self.name_service(&request),
            "abort" => {
                let code = request.get("exitcode").and_then(|code| code.parse::<i64>().ok());
                return Ok(Action::Abort(code.map_or(1, |code| code as u8)));
            }
            "finalize" => {
                self.replies.push((id, yes("finalize_ack")));
                return Ok(Action::Leave);
            }
            other => return Err(format!("the unknown request {other:?}")),
        };
        self.replies.push((id, reply));
        Ok(Action::Reply)
    }

    /// Answers an [`Action::Spawn`].
    pub(super) fn spawned(&mut self, id: Id, outcome: Result<(), String>) {
        let reply = outcome.map_or_else(|why| no("spawn_result", &why), |()| yes("spawn_result"));
        self.replies.push((id, reply));
    }

    fn get(&self, request: &Line) -> Line {
        let space = self.spaces.values().find(|space| Some(&*space.name) == request.get("kvsname"));
        match space.zip(request.get("key")).and_then(|(space, key)| space.values.get(key)) {
            Some(value) => yes("get_result").with("value", value),
            None => no("get_result", "no such key"),
        }
    }

    fn name_service(&mut self, request: &Line) -> Line {
        let answer = request.command().replace("_name", "_result");
        let service = request.get("service").unwrap_or_default();
        match (request.command(), self.services.get(service)) {
            ("publish_name", None) => {
                store(&answer, &mut self.services, 0, request, ["service", "port"])
            }
            ("publish_name", Some(_)) => no(&answer, "the name is taken"),
            (_, None) => no(&answer, "no such name"),
            ("lookup_name", Some(port)) => yes(&answer).with("port", port),
            (_, Some(_)) => {
                self.services.remove(service);
                yes(&answer)
            }
        }
    }
}

impl Space {
    /// The replies that end the barrier, if it is complete or never can be.
    fn settle_barrier(&mut self) -> Vec<(Id, Line)> {
        let reply = match self.left {
            None if self.in_barrier.len() < self.size as usize => return Vec::new(),
            None => yes("barrier_out"),
            Some(rank) => no("barrier_out", &format!("rank {rank} has left the job")),
        };
        self.values.append(&mut self.pending);
        self.in_barrier.drain(..).map(|id| (id, reply.clone())).collect()
    }
}

/// Stores the two `fields` of `request` as key and value. `others` count against the same limit.
fn store(
    answer: &str,
    entries: &mut BTreeMap<String, String>,
    others: usize,
    request: &Line,
    fields: [&str; 2],
) -> Line {
    match fields.map(|field| request.get(field)) {
        _ if entries.len() + others >= MAX_ENTRIES => no(answer, "too many entries"),
        [Some(key), Some(value)]
            if key.len() <= MAX_NAME_BYTES && value.len() <= MAX_VALUE_BYTES =>
        {
            entries.insert(key.to_owned(), value.to_owned());
            yes(answer)
        }
        _ => no(answer, "the key or the value is missing or too long"),
    }
}

fn yes(command: &str) -> Line {
    Line::new(command).with("rc", 0)
}

/// MPICH cannot read a message with spaces.
fn no(command: &str, why: &str) -> Line {
    Line::new(command).with("rc", -1).with("msg", why.replace(char::is_whitespace, "_"))
}
