use proptest::collection::vec;
use proptest::prelude::*;

use super::matching::{self, Defect, Verdict};
use super::*;

fn open_text(text: impl AsRef<[u8]>) -> Result<Trace, String> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("t");
    std::fs::write(&path, text).unwrap();
    Trace::open(&path).map_err(|error| error.0.replace(&crate::util::os::lossy(path), "t"))
}

/// From each rank's operations, with `;` between them. One with no ending finalizes.
fn text_of(ranks: &[&str]) -> String {
    let mut text = format!("h5repro trace 1\nranks {}\n", ranks.len());
    for (rank, ops) in ranks.iter().enumerate() {
        let mut ops: Vec<_> = ops.split(';').map(str::trim).filter(|op| !op.is_empty()).collect();
        if !matches!(ops.last().map(|op| op.parse()), Some(Ok(Op::End(_)))) {
            ops.push("finalize");
        }
        text.extend(ops.iter().map(|op| format!("{rank} {op}\n")));
    }
    text
}

fn verdict(ranks: &[&str]) -> Verdict {
    matching::check(&open_text(text_of(ranks)).unwrap()).unwrap()
}

fn gist(ranks: &[&str]) -> String {
    match verdict(ranks).defect {
        None => "clean".into(),
        Some(Defect::Truncation(truncation)) => truncation.to_string(),
        Some(Defect::Deadlock(waits)) => text::join(
            waits
                .iter()
                .map(|it| format!("{}>{}", it.spot.rank, text::join(it.waits_for.iter(), ","))),
            " ",
        ),
    }
}

fn canonical(trace: &Trace) -> String {
    let mut bytes = Vec::new();
    trace.write_canonical(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

#[test]
fn operations_match_by_the_rules_of_mpi() {
    let cases: &[(&[&str], &str)] = &[
        (&["recv from=1 bytes=1", "recv from=0 bytes=1"], "0>1 1>0"),
        (
            &[
                "send to=1 bytes=65535; recv from=1 bytes=65535",
                "send to=0 bytes=65535; recv from=0 bytes=65535",
            ],
            "clean",
        ),
        (
            &[
                "send to=1 bytes=65536; recv from=1 bytes=65536",
                "send to=0 bytes=65536; recv from=0 bytes=65536",
            ],
            "0>1 1>0",
        ),
        (
            &["ssend to=1 bytes=1; recv from=1 bytes=1", "ssend to=0 bytes=1; recv from=0 bytes=1"],
            "0>1 1>0",
        ),
        (&["bsend to=1 bytes=999999; barrier", "barrier; recv from=0 bytes=999999"], "clean"),
        (&["send to=1 bytes=1; stuck", "send to=0 bytes=1; stuck"], "0>1 1>0"),
        (&["send to=1 tag=1 bytes=1", "recv from=0 tag=2 bytes=1"], "0> 1>0"),
        (
            &[
                "send to=1 bytes=9; send to=1 bytes=1",
                "recv from=any tag=any bytes=1; recv from=0 bytes=9",
            ],
            "rank 0 sends 9 bytes, and rank 1 has room for 1",
        ),
        (&["send to=1 bytes=1", "probe from=0; probe from=0; recv from=0 bytes=1"], "clean"),
        (
            &[
                "recv from=1 bytes=1 request=0; recv from=2 bytes=1 request=1; waitany requests=0,1",
                "",
                "send to=0 bytes=1",
            ],
            "clean",
        ),
        (
            &[
                "recv from=1 bytes=1 request=0; recv from=2 bytes=1 request=1; waitall requests=0,1",
                "",
                "send to=0 bytes=1",
            ],
            "0>1 1>",
        ),
        (&["comm_dup new=2; barrier comm=2", "comm_dup new=5; barrier"], "0>1 1>0"),
        (
            &[
                "comm_split color=0 key=1 new=2; ssend to=0 bytes=1 comm=2",
                "comm_split color=0 key=0 new=2; recv from=1 bytes=1 comm=2",
            ],
            "clean",
        ),
        (&["bcast root=1 bytes=1", "bcast root=0 bytes=1"], "0>1 1>0"),
        (
            &["gather root=0 bytes=4", "gather root=0 bytes=8"],
            "rank 1 sends 8 bytes, and rank 0 has room for 4",
        ),
        (
            &[
                "win_allocate new=0 bytes=8; win_fence win=0",
                "win_allocate new=0 bytes=8; win_free win=0",
            ],
            "0>1 1>0",
        ),
        (&["exit code=0", "barrier; stuck"], "0> 1>0"),
        (&["abort code=1", "barrier; stopped"], "clean"),
        (
            &[
                "gatherv root=0 bytes=8 counts=8,0; ssend to=1 bytes=1",
                "recv from=0 bytes=1; gatherv root=0 bytes=0",
            ],
            "clean",
        ),
        // A rank of which no more is known might yet have answered.
        (&["recv from=1 bytes=1; stuck", "stopped"], "clean"),
        (&["recv from=1 bytes=1", "recv from=0 bytes=1", "stopped"], "0>1 1>0"),
    ];
    for (ranks, wanted) in cases {
        assert_eq!(gist(ranks), *wanted, "{ranks:?}");
    }
}

#[test]
fn a_recorded_hang_is_laid_at_mpis_door_only_if_nothing_else_explains_it() {
    use crate::evidence::outcome::Outcome::*;
    let window = "win_allocate new=0 bytes=8; win_lock win=0 to=0 exclusive=1";
    for (ranks, outcome) in [
        (["barrier; stuck", "barrier; stuck"], Pass),
        (["bcast root=0 bytes=8; barrier; stuck", "barrier; stuck"], Hang),
        ([&format!("{window}; barrier; stuck"), &format!("{window}; stuck")], Unusable),
        (["unreplayable call=MPI_Win_wait; stopped", "barrier; stuck"], Unusable),
    ] {
        let (trace, verdict) = (open_text(text_of(&ranks)).unwrap(), verdict(&ranks));
        let blames_mpi = verdict.warnings(&trace).concat().contains("the MPI library");
        assert_eq!((verdict.outcome(&trace), blames_mpi), (outcome, outcome == Pass), "{ranks:?}");
    }
}

#[test]
fn a_replay_gets_tags_that_every_mpi_allows() {
    let ranks = |high: u32| {
        let ops = |side| [32767, high].map(|tag| format!("{side} tag={tag} bytes=1")).join(";");
        text_of(&[&ops("send to=1"), &ops("recv from=0")])
    };
    let mut portable = Vec::new();
    open_text(ranks(i32::MAX as u32)).unwrap().write_portable(&mut portable).unwrap();
    assert_eq!(String::from_utf8(portable).unwrap(), ranks(32766));
}

#[test]
fn the_least_buffering_that_will_do_is_found() {
    let ranks =
        ["send to=1 bytes=500; recv from=1 bytes=70", "send to=0 bytes=70; recv from=0 bytes=500"];
    assert_eq!(verdict(&ranks).buffering.map(|(bytes, spot)| (bytes, spot.line)), Some((70, 6)));
}

#[test]
fn a_malformed_trace_names_its_line() {
    let whole = |ops| text_of(&[ops, ""]);
    for (text, wanted) in [
        (String::new(), "t:1: the trace is cut: it is empty"),
        ("h5repro trace 2\n".into(), "t:1: this trace is of version 2"),
        ("h5repro trace 1\nranks 0\n".into(), "t:2: expected `ranks N`"),
        (
            "h5repro trace 1\nranks 2\n0 finalize\n".into(),
            "t:3: the trace is cut: it has nothing of rank 1",
        ),
        ("h5repro trace 1\nranks 1\n0 send to=0 bytes=1".into(), "t:3: the trace is cut"),
        (
            "h5repro trace 1\nranks 1\n1 finalize\n".into(),
            "t:3: a line's rank is a number from 0 to 0",
        ),
        (whole("send to=2 bytes=1"), "t:3: there is no rank 2"),
        (whole("send to=1 to=1 bytes=1"), "t:3: `to` is repeated"),
        (whole("wait requests=4"), "t:3: this rank has no request 4"),
        (whole("barrier; shout"), "t:4: `shout` is not an operation"),
        (whole("finalize; barrier"), "t:4: rank 0 has ended"),
        (whole("allgatherv counts=1"), "t:3: 1 count for a communicator of 2 ranks"),
        ("0 init\n0 bcast x\n".into(), "t:2: `x` is not a count"),
        ("0 init\n0 barrier\n".into(), "t:2: the trace is cut: rank 0 has no finalize"),
    ] {
        let error = open_text(&text).unwrap_err();
        assert!(error.starts_with(wanted), "{text}: {error}");
    }
}

#[test]
fn a_trace_as_people_type_it_reads_as_the_clean_one() {
    let typed = "\u{feff}# mine\r\nh5repro trace 1\r\nranks  2\r\n1\trecv bytes=4 from=0 # here\r\n\r\n0 send to=1 bytes=4\r\n0 finalize\r\n1 finalize\r\n";
    let clean = text_of(&["send to=1 tag=0 bytes=4", "recv from=0 tag=0 bytes=4"]);
    assert_eq!(canonical(&open_text(typed).unwrap()), clean);
    assert_eq!(canonical(&open_text(typed.trim_end()).unwrap()), clean);
}

#[test]
fn a_last_line_needs_no_newline_unless_its_code_may_be_cut() {
    let ending =
        |line| open_text(format!("h5repro trace 1\nranks 1\n0 {line}")).map(|it| it.ending(0));
    assert_eq!(ending("stopped"), Ok(Ending::Stopped));
    assert_eq!(ending("exit code=0"), Ok(Ending::Exit { code: 0 }));
    assert_eq!(ending("abort code=13 # typed"), Ok(Ending::Abort { code: 13 }));
    for cut in ["exit code=13", "abort code=-", "finaliz"] {
        assert!(ending(cut).unwrap_err().starts_with("t:3: the trace is cut"), "{cut}");
    }
}

#[test]
fn logs_merge_with_the_calls_that_were_under_way() {
    let logs = [
        ("#ecv from=any bytes=1 request=0\nrecv from=1   tag=0 bytes=4\0\0\nbarrier\n", None),
        ("barrier\n\0\0", None),
        ("send to=9 tag=0 bytes=1\nfinalize\n\0", None),
        ("barrier\0", Some("gap")),
    ];
    let mut merged = Vec::new();
    let mut merger = Merger::new("t", &mut merged, 4).unwrap();
    logs.iter().for_each(|(log, gap)| merger.add(log.as_bytes(), *gap, Ending::Stuck).unwrap());
    merger.finish().unwrap();
    assert_eq!(text::join(merger.unreplayable.described(), ", "), "gap (t:10), invalid_send (t:7)");
    drop(merger);
    let ranks = [
        "recv from=1 tag=0 bytes=4; stuck",
        "barrier; stopped",
        "unreplayable call=invalid_send",
        "barrier; unreplayable call=gap; stopped",
    ];
    assert_eq!(String::from_utf8(merged).unwrap(), text_of(&ranks));
}

/// Ranks that take their parts of one sequence of events, which can't deadlock.
fn orderly() -> impl Strategy<Value = Vec<Vec<String>>> {
    vec((0..6u8, 0..4usize, 1..4usize, 1..200_000u64), 1..30).prop_map(|events| {
        let mut ranks = vec![Vec::new(); 4];
        for (kind, from, distance, bytes) in events {
            let to = (from + distance) % 4;
            let all = match kind {
                0 => "barrier".to_owned(),
                1 => format!("bcast root={from} bytes={bytes}"),
                2 => format!("allreduce bytes={bytes}"),
                _ => {
                    ranks[from].push(format!("ssend to={to} tag={kind} bytes={bytes}"));
                    ranks[to].push(format!("recv from={from} tag={kind} bytes={bytes}"));
                    continue;
                }
            };
            ranks.iter_mut().for_each(|ops| ops.push(all.clone()));
        }
        ranks
    })
}

fn joined(ranks: &[Vec<String>]) -> String {
    let ranks: Vec<_> = ranks.iter().map(|ops| ops.join(";")).collect();
    text_of(&ranks.iter().map(String::as_str).collect::<Vec<_>>())
}

fn as_simgrid(trace: &Trace) -> Vec<u8> {
    let (mut exporter, mut bytes) = (Exporter::new(trace), Vec::new());
    (0..trace.ranks()).for_each(|rank| _ = exporter.write(rank, &mut bytes));
    bytes
}

const WORDS: [&str; 24] = [
    "\n0 ",
    "\n1 ",
    "\n3 ",
    " comm=1",
    " request=0",
    "wait requests=0",
    "waitany requests=0",
    "stuck",
    "=any",
    "9",
    ",",
    "-",
    "comm_split color=0 key=0 new=2",
    " comm=2",
    "gatherv root=0 bytes=1",
    " counts=1,2",
    "irecv 0 0 1",
    "waitall",
    "test 0 1 0",
    "alltoallv ",
    "sendRecv 1 1 1 1",
    " 1 1 1 1 1",
    "99999999999999999999",
    "é\0",
];

proptest! {
    #![proptest_config(crate::util::testing::seeded())]

    #[test]
    fn orderly_ranks_are_clean_in_both_formats(ranks in orderly()) {
        let trace = open_text(joined(&ranks)).unwrap();
        prop_assert_eq!(canonical(&trace), joined(&ranks));
        for trace in [open_text(as_simgrid(&trace)).unwrap(), trace] {
            let verdict = matching::check(&trace).unwrap();
            prop_assert!(verdict.defect.is_none() && verdict.buffering.is_none() && verdict.unmatched.is_empty());
        }
    }

    #[test]
    fn a_missing_line_is_noticed_and_a_rank_that_stops_early_is_no_fault(mut ranks in orderly(), at: prop::sample::Index) {
        let rank = ranks.iter().position(|ops| !ops.is_empty()).unwrap();
        let (at, mut cut) = (at.index(ranks[rank].len()), ranks.clone());
        cut[rank].splice(at.., ["stopped".to_owned()]).for_each(drop);
        prop_assert!(matching::check(&open_text(joined(&cut)).unwrap()).unwrap().defect.is_none());
        ranks[rank].remove(at);
        let verdict = matching::check(&open_text(joined(&ranks)).unwrap()).unwrap();
        prop_assert!(verdict.defect.is_some() || !verdict.unmatched.is_empty());
    }

    #[test]
    fn a_trace_that_is_cut_anywhere_is_refused(ranks in orderly(), at: prop::sample::Index) {
        let text = joined(&ranks);
        prop_assert!(open_text(&text[..at.index(text.trim_end().len())]).unwrap_err().starts_with("t:"));
    }

    #[test]
    fn a_damaged_trace_is_read_or_refused_by_its_line(
        ranks in orderly(),
        is_simgrid: bool,
        changes in vec((any::<prop::sample::Index>(), 0..12usize, prop::sample::select(&WORDS[..])), 1..4),
    ) {
        let text = joined(&ranks);
        let mut bytes = if is_simgrid { as_simgrid(&open_text(text).unwrap()) } else { text.into() };
        for (at, length, word) in changes {
            let at = at.index(bytes.len());
            bytes.splice(at..bytes.len().min(at + length), word.bytes()).for_each(drop);
        }
        match open_text(bytes) {
            Err(error) => prop_assert!(error.starts_with("t:"), "{}", error),
            Ok(trace) => {
                let _ = (matching::check(&trace), as_simgrid(&trace));
                prop_assert_eq!(canonical(&open_text(canonical(&trace)).unwrap()), canonical(&trace));
            }
        }
    }
}
