//! Getting in touch with the launcher.

use std::time::Duration;

use super::pmi::Client;
use super::{Bootstrap, Environment, Launcher, Seat, Variables, start_up_error};
use crate::config::Settings;
use crate::{Error, Rank};

/// This process's way to its launcher.
pub enum Contact {
    /// A conversation.
    Pmi(Client),
    /// All that the launcher has to say.
    Variables(Variables),
}

impl Contact {
    /// Finds the launcher, and greets it if it listens. `timeout` is for each of its answers.
    pub fn make(
        forced: Option<Launcher>,
        env: &Environment,
        timeout: Duration,
    ) -> Result<Self, Error> {
        let launcher = Launcher::choose(forced, env);
        let contact = match launcher {
            Launcher::Pmi => Client::connect(env, timeout).map(Self::Pmi),
            _ => Variables::read(launcher, env).map(Self::Variables),
        };
        contact.map_err(|error| match error {
            Error::StartUp(cause) => start_up_error!("{cause} (bootstrap: {})", launcher.name()),
            other => other,
        })
    }

    /// This process's place.
    pub fn seat(&self) -> &Seat {
        match self {
            Self::Pmi(client) => client.seat(),
            Self::Variables(variables) => variables.seat(),
        }
    }
}

/// Whether a launcher started this process.
pub fn is_launched(settings: &Settings) -> bool {
    Launcher::choose(settings.bootstrap, &Environment::of_process()) != Launcher::Alone
}

/// Whether that launcher ends the job when a rank fails.
pub fn is_watched(settings: &Settings) -> bool {
    let env = Environment::of_process();
    Launcher::choose(settings.bootstrap, &env).watches_ranks(&env)
}

/// This process's rank and its job's size, for a program that starts no endpoint in that job.
pub fn place(settings: &Settings) -> Result<(Rank, u32), Error> {
    let env = Environment::of_process();
    let contact = Contact::make(settings.bootstrap, &env, settings.join_timeout)?;
    Ok((contact.seat().rank, contact.seat().size))
}
