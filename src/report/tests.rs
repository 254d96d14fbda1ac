use serde_json::{Value, json};

use super::*;
use crate::diagnose::tests::{libraries, split_hang};
use crate::diagnose::{Diagnosis, Group};
use crate::evidence::backtrace::{Frame, Source};
use crate::evidence::outcome::Outcome;

pub fn run(name: &str, trials: impl IntoIterator<Item = Option<Diagnosis>>) -> Run {
    let mut run = Run::new(
        Setting {
            subject: Subject {
                name: name.into(),
                file: Some(SCENARIO_FILE.into()),
                ..Subject::default()
            },
            command_line: ["h5repro", "run", name, "--out", "out"].map(String::from).into(),
            ranks: 4,
            repeat: 3,
            timeout_seconds: Some(30.0),
            engine: Some(crate::scenario::Engine::Native),
            stack: Some(Stack {
                name: "system".into(),
                libraries: libraries(),
                launcher: vec!["mpiexec".into()],
            }),
            directory: Some("out".into()),
            ..Setting::default()
        },
        &[],
    );
    for (number, diagnosis) in (1..).zip(trials) {
        let trial = Trial {
            number,
            job: None,
            outcome: diagnosis.as_ref().map_or(Outcome::Pass, |diagnosis| diagnosis.outcome),
            seconds: 0.5,
            signature: diagnosis.as_ref().map(|diagnosis| diagnosis.signature.clone()),
            seed: None,
            world_size: Some(4),
            verified_elements: None,
            directory: format!("trials/{number}"),
            data: None,
        };
        let file = |rank| BacktraceFile {
            host: None,
            rank,
            source: Source::Gdb,
            path: format!("trials/{number}/{rank}"),
        };
        let backtraces = (0..4).map(file).collect();
        run.add(
            trial,
            diagnosis.map(|diagnosis| Finding {
                diagnosis,
                count: 1,
                trial: number,
                directory: format!("trials/{number}"),
                backtraces,
            }),
        );
    }
    run.state = State::Finished;
    run
}

fn flaky_hang() -> Run {
    let hangs = [[false, true, false, true], [true, false, false, false]].map(|c| split_hang(&c));
    run("split-meta", [None].into_iter().chain(hangs.map(Some)))
}

#[test]
fn the_terminal_summary() {
    insta::assert_snapshot!(terminal::render(&flaky_hang()));
}

#[test]
fn the_markdown_report() {
    let page = flaky_hang().prose().markdown();
    insta::assert_snapshot!(page.replace(env!("CARGO_PKG_VERSION"), "VERSION"));
}

#[test]
fn the_json_report() {
    insta::assert_snapshot!(
        json("run", &flaky_hang()).replace(env!("CARGO_PKG_VERSION"), "VERSION")
    );
}

#[test]
fn a_short_clean_run_suggests_a_longer_one_elsewhere() {
    let summary = terminal::render(&run("my case.yaml", [None]));
    assert!(summary.ends_with("Next:  h5repro run 'my case.yaml' --repeat 60\n"), "{summary}");
    let mut command = run("app", [None]);
    command.setting.command_line =
        "h5repro run -- ./app --out x".split(' ').map(String::from).collect();
    assert!(terminal::render(&command).ends_with("h5repro run --repeat 60 -- ./app --out x\n"));
}

#[test]
fn the_summary_fits_one_screen_whatever_was_found() {
    let group = |n: u32| Group {
        ranks: (0..500).map(|i| i * 20 + n).collect(),
        mpi_call: Some(format!("MPI_Call{n}")),
        ..Group::default()
    };
    let diagnosis = |n| Diagnosis {
        signature: format!("v1:{n}"),
        cause: Some("long words ".repeat(300)),
        groups: (0..20).map(group).collect(),
        ..split_hang(&[true, false])
    };
    let mut run = run("wide", (0..9).map(diagnosis).map(Some));
    (0..3).for_each(|n| run.note(format!("{n} {}", "long words ".repeat(30))));
    let summary = terminal::render(&run);
    assert!(summary.lines().count() <= 24, "{summary}");
    assert!(summary.lines().all(|line| line.len() <= 80), "{summary}");
    assert!(summary.contains("8 more findings") && summary.contains("Next:"), "{summary}");
}

fn rendered(report: &impl Report, format: Format) -> String {
    format.render(report, &Files::new()).unwrap()
}

#[test]
fn the_junit_report() {
    let mut run = flaky_hang();
    insta::assert_snapshot!(rendered(&run, Format::Junit));
    let mut totals = |outcome, state| {
        (run.setting.expect.outcome, run.state) = (Some(outcome), state);
        run.setting.expect.allow = vec![Outcome::Hang];
        run.junit().map(|suite| [suite.tests, suite.failures, suite.errors]).unwrap()
    };
    assert_eq!(totals(Outcome::Hang, State::Finished), [3, 0, 0]);
    assert_eq!(totals(Outcome::Crash, State::Finished), [4, 1, 0]);
    assert_eq!(totals(Outcome::Hang, State::Interrupted), [4, 0, 1]);
}

#[test]
fn the_html_report() {
    let page = rendered(&flaky_hang(), Format::Html).replace(env!("CARGO_PKG_VERSION"), "VERSION");
    let body = page.split_once("<main>").unwrap().1.lines().filter(|line| !line.is_empty());
    insta::assert_snapshot!(crate::util::text::join(body, "\n"));
}

#[test]
fn a_users_text_stays_text() {
    const NASTY: &str = "```\n</pre><script>]]>\x1b[2J\0\u{ffff}\u{202e}";
    let cause = Some(NASTY.into());
    let run =
        run("<i>*a*_b_ @me\x1b[2J", [Some(Diagnosis { cause, ..split_hang(&[true, false]) })]);
    let page = rendered(&run, Format::Markdown);
    assert!(page.starts_with(r"# \<i>\*a\*\_b\_ @&#8288;me\\u{1b}\[2J hung"), "{page}");
    assert!(page.contains("````text\n```\n</pre><script>]]>\\u{1b}[2J"), "{page}");
    let files = Files::from([("trials/1/rank-0.log".into(), [NASTY.as_bytes(), b"\xff"].concat())]);
    for format in [Format::Text, Format::Markdown, Format::Html, Format::Junit] {
        let page = format.render(&run, &files).unwrap();
        assert!(!page.contains(['\x1b', '\0', '\u{ffff}', '\u{202e}']), "{page}");
        let is_markup = matches!(format, Format::Html | Format::Junit);
        assert!(
            !is_markup || (page.contains("&lt;script&gt;") && !page.contains("<script")),
            "{page}"
        );
    }
}

#[test]
fn a_thousand_ranks_are_shown_as_groups_on_a_small_page() {
    let closing: Vec<_> = (0..1000).map(|rank| rank % 3 == 0).collect();
    let page = rendered(&run("wide", [Some(split_hang(&closing))]), Format::Html);
    assert!(page.contains("334 ranks from 0") && page.len() < 30_000, "{page}");

    // Each rank somewhere else, in every finding, and with a log that grows as it is escaped.
    let frame =
        |n| Frame { function: Some(format!("H5Fx{n}{}", "<".repeat(200))), ..Frame::default() };
    let group = |n: u32| Group {
        ranks: vec![n],
        mpi_call: Some(format!("MPI_Call{n}")),
        waits_for: vec![(n + 1) % 1000],
        frames: (n..n + if n < 20 { 256 } else { 1 }).map(frame).collect(),
        ..Group::default()
    };
    let worst = Diagnosis { groups: (0..1000).map(group).collect(), ..split_hang(&[true, false]) };
    let run = run(
        "wild",
        (0..12).map(|n| Some(Diagnosis { signature: format!("v1:{n}"), ..worst.clone() })),
    );
    let logs = itertools::iproduct!(1..=12, 0..8)
        .map(|(trial, rank)| format!("trials/{trial}/rank-{rank}.log"));
    let files: Files = logs.map(|log| (log, b"\"\0\n".repeat(10_000))).collect();
    let page = Format::Html.render(&run, &files).unwrap();
    assert!(page.len() < 2_000_000 && page.contains("Elsewhere: ranks 5-999"), "{}", page.len());
    assert!(rendered(&run, Format::Markdown).len() < 1 << 20);
}

/// A `report.json` of each command, as a release has written it.
fn stored() -> impl Iterator<Item = (String, String)> {
    let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/schema-1");
    let files = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    files.map(|file| {
        (crate::util::os::lossy(file.file_stem().unwrap()), std::fs::read_to_string(file).unwrap())
    })
}

#[test]
fn every_stored_report_opens_whole() {
    /// Whether all that is in `old` is in `new`.
    fn is_within(old: &Value, new: &Value) -> bool {
        match (old, new) {
            (Value::Object(old), _) => {
                old.iter().all(|(key, old)| key == "h5repro" || is_within(old, &new[key]))
            }
            (Value::Array(old), Value::Array(new)) => {
                old.len() == new.len() && old.iter().zip(new).all(|(old, new)| is_within(old, new))
            }
            _ => old == new || (old.is_number() && old.as_f64() == new.as_f64()),
        }
    }
    assert_eq!(stored().count(), 7);
    for (command, json) in stored() {
        let report = Stored::read(&json).unwrap();
        assert_eq!(report.command(), command);
        let again = report.render(Format::Json, &Files::new()).unwrap();
        let [old, new] = [&json, &again].map(|json| serde_json::from_str(json).unwrap());
        assert!(is_within(&old, &new), "{again}");
        insta::assert_snapshot!(format!("stored_{command}"), report.prose().markdown());
    }
}

#[test]
fn a_damaged_or_newer_report_is_refused_or_rendered_and_never_a_panic() {
    fn places(value: &Value, pointer: String, found: &mut Vec<String>) {
        let items = value.as_array().into_iter().flatten().take(1).map(|item| ("0", item));
        let entries = value.as_object().into_iter().flatten().map(|(key, item)| (&**key, item));
        items
            .chain(entries)
            .for_each(|(key, item)| places(item, format!("{pointer}/{key}"), found));
        found.push(pointer);
    }
    let mut tried = std::collections::HashSet::new();
    for (_, json) in stored() {
        let (whole, mut pointers) = (serde_json::from_str::<Value>(&json).unwrap(), Vec::new());
        places(&whole, String::new(), &mut pointers);
        // The reports share their parts, and one place of each kind will do.
        pointers.retain(|pointer| tried.insert(pointer.rsplit('/').take(3).collect::<String>()));
        for pointer in pointers {
            let odd = match whole.pointer(&pointer).unwrap() {
                Value::Number(_) => json!([0, u32::MAX, 1e300]),
                Value::String(_) => json!(["", null]),
                Value::Array(_) => json!([[]]),
                _ => json!([null]),
            };
            for odd in odd.as_array().unwrap() {
                let mut damaged = whole.clone();
                *damaged.pointer_mut(&pointer).unwrap() = odd.clone();
                let Ok(report) = Stored::read(&damaged.to_string()) else { continue };
                let formats = [Format::Text, Format::Markdown, Format::Html, Format::Junit];
                let pages = formats.map(|format| report.render(format, &Files::new()));
                assert!(pages[..3].iter().all(Option::is_some), "{pointer}");
            }
        }
        let refusal =
            Stored::read(&json.replacen("\"schema\": 1", "\"schema\": 2", 1)).err().unwrap();
        assert!(refusal.contains("Upgrade h5repro"), "{refusal}");
        assert!(Stored::read(&json[..json.len() / 2]).err().unwrap().contains("line"));
    }
}
