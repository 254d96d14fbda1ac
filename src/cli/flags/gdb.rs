//! The flags for gdb.

use super::count;
use crate::inspect::backtrace::gdb;
use crate::scenario;
use crate::util::Error;

/// What gdb does only on request.
#[derive(clap::Args)]
pub struct Details {
    /// Let gdb fetch debug information from the servers in DEBUGINFOD_URLS
    #[arg(long)]
    debuginfod: bool,

    /// Have gdb print local variables too
    #[arg(long)]
    locals: bool,
}

#[derive(clap::Args)]
pub struct Debugger {
    #[command(flatten)]
    details: Details,

    /// Attach gdb to all ranks of a job of up to this many, and beyond that to a few of each group
    #[arg(long, value_name = "N", default_value_t = gdb::MAX_RANKS, value_parser = count(scenario::RANKS))]
    gdb_ranks: u32,
}

impl Debugger {
    pub fn extras(&self) -> Result<gdb::Extras, Error> {
        Ok(gdb::Extras { max_ranks: self.gdb_ranks, ..self.details.extras()? })
    }
}

impl Details {
    pub fn extras(&self) -> Result<gdb::Extras, Error> {
        let servers =
            std::env::var(gdb::SERVERS_VARIABLE).ok().filter(|urls| !urls.trim().is_empty());
        if self.debuginfod && servers.is_none() {
            let variable = gdb::SERVERS_VARIABLE;
            return Err(Error::Usage(format!(
                "--debuginfod needs your server's URL in {variable}"
            )));
        }
        Ok(gdb::Extras {
            servers: servers.filter(|_| self.debuginfod),
            locals: self.locals,
            ..Default::default()
        })
    }
}
