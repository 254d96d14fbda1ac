//! `h5repro check`

use serde_json::json;

use super::print;
use super::subject::Named;
use crate::{Error, ExitStatus, report, text};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    subject: Named,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitStatus, Error> {
    let (_, scenario) = args.subject.load()?;
    let (name, plan) = (&scenario.name, &scenario.plan);
    let output = if args.json {
        let body = json!({
            "name": name,
            "ranks": plan.ranks,
            "params": plan.params,
            "datasets": scenario.datasets,
            "steps": plan.to_string().lines().collect::<Vec<_>>(),
        });
        report::json("check", &body)
    } else {
        let sizes = [text::count(plan.ranks, "rank"), text::count(scenario.datasets, "dataset")];
        let params = plan.params.iter().map(|(name, value)| format!("{name} = {value}"));
        let facts = text::join(sizes.into_iter().chain(params), ", ");
        text::printable(&format!("{name} is valid: {facts}\n\n{plan}"))
    };
    print(&output)?;
    Ok(ExitStatus::Success)
}
