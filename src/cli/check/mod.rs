//! `h5repro check`

mod trace;

use serde_json::json;

use super::flags::{RankCount, Subject};
use super::print::{complain, print};
use super::progress::Terminal;
use crate::report;
use crate::util::{Error, ExitStatus, text};
use crate::workflow::RunSpec;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  h5repro check mine.yaml
  h5repro check split-meta -n 8 --set groups=2
  h5repro check app.trace")]
pub struct Args {
    #[command(flatten)]
    subject: Subject,

    #[command(flatten)]
    ranks: RankCount,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitStatus, Error> {
    args.subject.announce(&Terminal::new());
    let spec = RunSpec { ranks: args.ranks.given, ..args.subject.spec() };
    if let Some(trace) = spec.trace()? {
        return trace::check(&spec.name(), &trace, args.json);
    }
    let (_, scenario) = spec.scenario()?;
    let (name, plan, datasets) = (&scenario.name, &scenario.plan, scenario.dry_run.datasets);
    let faults = scenario.faults.iter().map(ToString::to_string);
    if args.json {
        let body = json!({
            "name": name,
            "ranks": plan.ranks,
            "params": plan.params,
            "datasets": datasets,
            "steps": plan.to_string().lines().collect::<Vec<_>>(),
            "faults": faults.collect::<Vec<_>>(),
            "warnings": scenario.warnings,
        });
        print(&report::json("check", &body))?;
        return Ok(ExitStatus::Success);
    }
    let sizes = [text::count(plan.ranks, "rank"), text::count(datasets, "dataset")];
    let params = plan.params.iter().map(|(name, value)| format!("{name} = {value}"));
    let facts = text::join(sizes.into_iter().chain(params), ", ");
    let env = scenario.env.iter().map(|(name, value)| format!("set {name}={value}\n"));
    let setting: String = env.chain(faults.map(|fault| format!("inject {fault}\n"))).collect();
    print(&text::printable(&format!("{name} is valid: {facts}\n\n{setting}{plan}")))?;
    scenario.warnings.iter().for_each(|warning| complain(&format!("\n{}", warning.shown)));
    Ok(ExitStatus::Success)
}
