use std::time::Instant;

use proptest::collection::vec;
use proptest::prelude::*;

use super::fit::{Variable, fit, fit_condition};
use super::fold::{Folded, Pattern};
use super::merge::Part;
use super::step::Forms;
use super::translate::List;
use super::*;
use crate::evidence::call_log::{
    Argument, Axis, Class, Datatype, Event, Kind, Made, Member, Selection, Transfer,
};
use crate::evidence::{Ending, Rank};
use crate::protocol::wrapped_calls::Call::{self as Function, *};
use crate::scenario::plan::{Expr, Scope};
use crate::util::os::Exit;

fn variables(turns: usize, ranks: u32) -> [Variable; 2] {
    [Variable { name: "i".into(), count: turns }, Variable::rank(ranks)]
}

fn unfolded(folded: &Folded, list: &[usize]) -> Vec<usize> {
    let forms = |&pattern: &usize| match &folded.patterns[pattern] {
        Pattern::Step { form } => vec![*form],
        Pattern::Loop { count, body } => unfolded(folded, body).repeat(*count),
    };
    list.iter().flat_map(forms).collect()
}

proptest! {
    #![proptest_config(crate::util::testing::seeded())]

    #[test]
    fn an_expression_gives_each_known_number_of_its_table(
        (ranks, slopes) in (1u32..9, [-3i64..4, -3i64..4, 0i64..2]),
        noise in vec(prop_oneof![12 => Just(Some(0)), 1 => Just(None), 1 => (-9i64..9).prop_map(Some)], 8..64),
    ) {
        let turns = noise.len() / ranks as usize;
        let places = (0..turns as i64).cartesian_product(0..i64::from(ranks)).collect_vec();
        let number = |(&(i, rank), noise): (_, &Option<i64>)| Some(slopes[0] * i + slopes[1] * (rank % 3) + slopes[2] * i * rank + (*noise)?);
        let numbers = places.iter().zip(&noise).map(number).collect_vec();
        let truths = noise.iter().take(places.len()).map(|it| Some((*it == Some(0)).into())).collect_vec();
        let formula = fit(&variables(turns, ranks), &numbers).map(|it| it.to_string());
        prop_assert!(formula.is_some() || numbers.len() > 8);
        for (words, table) in [(formula, numbers), (fit_condition(&variables(turns, ranks), &truths), truths)] {
            let Some(expr) = words.map(|it| it.parse::<Expr>().unwrap()) else { continue };
            for (&(i, rank), number) in places.iter().zip(table).filter(|(_, it)| it.is_some()) {
                let mut scope = Scope::default();
                [("i", i), ("rank", rank), ("ranks", ranks.into())].into_iter().for_each(|(name, it)| scope.push(name, it));
                prop_assert_eq!(expr.eval(&scope).ok(), number, "{} at {}, {}", expr, i, rank);
            }
        }
    }

    #[test]
    fn loops_unfold_to_what_was_folded(runs in vec((vec(0usize..3, 1..5), 1usize..9), 0..9), count in 1usize..4) {
        let forms = runs.iter().flat_map(|(body, count)| body.repeat(*count)).collect_vec().repeat(count);
        let folded = Folded::new(forms.iter().copied());
        prop_assert_eq!(unfolded(&folded, &folded.list), forms);
    }

    #[test]
    fn each_rank_keeps_its_own_steps_in_their_order(verbs in vec(vec(0usize..4, 0..12), 1..5)) {
        let mut forms = Forms::default();
        let mut step = |(at, &verb): (u64, &usize)| forms.draft(["write", "flush", "close_file", "open_group"][verb]).finish(at);
        let lists = verbs.iter().map(|verbs| List { steps: (0..).zip(verbs).map(&mut step).collect(), is_stuck: false }).collect_vec();
        let rows = merge::merge(&lists, &forms, true);
        for (rank, list) in lists.iter().enumerate() {
            let taken = rows.iter().filter_map(|row| match row.parts[rank] {
                Part::Taken(step) => Some((row.first.1.form, step.caller)),
                _ => None,
            });
            prop_assert!(taken.eq(list.steps.iter().map(|step| (step.form, step.caller))));
        }
    }
}

#[test]
fn expressions_read_as_a_person_would_write_them() {
    let words = |turns, ranks: u32, number: fn(i64, i64) -> i64| {
        let places = (0..turns as i64).cartesian_product(0..ranks.into());
        fit(&variables(turns, ranks), &places.map(|(i, rank)| Some(number(i, rank))).collect_vec())
            .unwrap()
            .to_string()
    };
    assert_eq!(words(9, 4, |i, rank| 40 * i + 10 * rank + 1), "40 * i + 10 * rank + 1");
    assert_eq!(words(1, 12, |_, rank| 8 * (rank % 3)), "8 * (rank % 3)");
    assert_eq!(words(1, 12, |_, rank| 8 * (rank / 3)), "8 * (rank / 3)");
    assert_eq!(words(99, 2, |i, _| if i == 40 { 0 } else { 200 - i }), "0 if i == 40 else 200 - i");
}

/// A rank's log of a loop that writes a file with a dataset in each turn, and has five calls a turn.
fn checkpoints(
    rank: u32,
    ranks: u32,
    turns: u64,
    rows: fn(u64) -> u64,
) -> impl Iterator<Item = Timed> {
    let call = |function: Function, id, made, opened: Option<(u64, Kind)>| {
        let (opened, kind) = opened.unwrap_or_default();
        [
            Event::Made(Made { call: function as u16, id, ..made }),
            Event::Returned { id: opened, kind, is_ok: true },
        ]
    };
    let turn = move |turn: u64| {
        let (name, rows) = (format!("/out/step{turn:05}.h5").into_bytes(), rows(turn));
        let [create, created] = call(
            H5Fcreate,
            0,
            Made { file: name.clone(), ..Made::default() },
            Some((1, Kind::File)),
        );
        let (arguments, datatype) = (
            vec![(Argument::Shape, vec![rows * u64::from(ranks)])],
            Datatype { class: Class::Float, size: 8, ..Datatype::default() },
        );
        let dataset = Made {
            path: b"./u: #1".into(),
            arguments,
            datatype: datatype.clone(),
            ..Made::default()
        };
        let parts =
            vec![vec![Axis { start: rows * u64::from(rank), stride: 1, count: 1, block: rows }]];
        let file = Selection { shape: vec![0], parts, ..Selection::default() };
        let transfers = vec![Transfer { id: 2, memory_type: datatype, file, memory: None }];
        let rest = [
            call(H5Dcreate2, 1, dataset, Some((2, Kind::Dataset))),
            call(H5Dwrite, 2, Made { transfers, is_collective: true, ..Made::default() }, None),
            call(H5Idec_ref, 2, Made::default(), None),
            call(H5Fclose, 1, Made::default(), None),
        ];
        [create, Event::Shared(Member { channel: turn, ranks, name, grid: Vec::new() }), created]
            .into_iter()
            .chain(rest.into_iter().flatten())
    };
    (0..turns).flat_map(turn).map(|event| (0, event))
}

fn converted(ranks: u32, turns: u64, rows: fn(u64) -> u64) -> Capture {
    let evidence =
        &Evidence::new(Ending::Ended(Exit::Code(0)), vec![Rank::default(); ranks as usize]);
    let (log, locate) = (&|rank| checkpoints(rank, ranks, turns, rows), &|_, _| Origin::default());
    convert(&Recording { evidence, assessment: &Assessment::default(), log, locate }).remove(0)
}

#[test]
fn a_loop_becomes_a_loop_for_any_number_of_ranks() {
    insta::assert_snapshot!(converted(16, 200, |_| 8).text.unwrap(), @r#"
    ranks: 16
    steps:
      - for: i
        count: 200
        do:
          - create_file: "step{i:05}.h5"
          - create_dataset: { path: "u: #1", type: f64, shape: [8 * ranks] }
          - write: { start: [8 * rank], count: [8], transfer: collective }
          - close_dataset
          - close_file
    "#);
}

#[test]
fn irregular_turns_become_tables_or_are_written_out_as_far_as_there_is_room() {
    let rows = |turn| 1 + turn * turn * turn % 997;
    insta::assert_snapshot!(converted(2, 9, rows).text.unwrap());
    let Capture { text, left_out } = converted(2, 60_000, |turn| 1 + turn * turn % 99_991);
    assert_eq!(left_out, ["all that follows the first 12000 lines"]);
    assert!(
        text.unwrap()
            .contains("- write: { start: [10 * rank], count: [10], transfer: collective }")
    );
}

#[test]
#[ignore = "a benchmark, for ci/bench"]
fn benchmark() {
    for calls in [100_000, 1_000_000] {
        let start = Instant::now();
        assert!(converted(16, calls / 5 / 16, |_| 8).text.is_ok());
        println!("figure converting-{calls} {}", start.elapsed().as_secs_f64());
    }
    let peak = procfs::process::Process::myself().unwrap().status().unwrap().vmhwm.unwrap();
    println!("figure converting-memory {peak}");
}

/// The scenario of one rank's calls, each with its identifier, its name, and the identifier that it returns.
fn of_calls(calls: &[(Function, u64, &str, u64)]) -> Capture {
    let events = |&(function, id, name, opened): &(Function, u64, &str, u64)| {
        let mut made = Made { call: function as u16, id, ..Made::default() };
        made.access.has_default_driver = true;
        *(if id == 0 { &mut made.file } else { &mut made.path }) = name.into();
        let size = if name.ends_with('1') { 2 } else { 4 };
        made.datatype = Datatype { class: Class::Signed, size, ..Datatype::default() };
        made.arguments.extend((function == H5Dcreate2).then(|| (Argument::Shape, vec![1])));
        let file = Selection {
            shape: vec![1],
            parts: vec![vec![Axis { start: 0, stride: 1, count: 1, block: 1 }]],
            ..Selection::default()
        };
        made.transfers =
            vec![Transfer { id, memory_type: made.datatype.clone(), file, memory: None }];
        [Event::Made(made), Event::Returned { id: opened, kind: Kind::Other, is_ok: true }]
            .map(|event| (0, event))
    };
    let evidence = &Evidence::new(Ending::Ended(Exit::Code(0)), vec![Rank::default()]);
    let (log, locate) = (&|_| calls.iter().flat_map(events), &|_, _| Origin::default());
    convert(&Recording { evidence, assessment: &Assessment::default(), log, locate }).remove(0)
}

#[test]
fn a_step_names_its_object_wherever_the_language_would_take_another() {
    let Capture { text, left_out } = of_calls(&[
        (H5Fopen, 0, "/a.h5", 9),
        (H5Fclose, 9, "", 0),
        (H5Fcreate, 0, "/a.h5", 1),
        (H5Fcreate, 0, "/other/a.h5", 2),
        (H5Dcreate2, 1, "x", 3),
        (H5Dcreate2, 1, "y", 4),
        (H5Ldelete, 1, "x", 0),
        (H5Dwrite, 3, "", 0),
        (H5Dwrite, 4, "", 0),
        (H5Dclose, 4, "", 0),
        (H5Fclose, 1, "", 0),
        (H5Fclose, 2, "", 0),
    ]);
    assert_eq!(left_out.len(), 1, "{left_out:?}");
    insta::assert_snapshot!(text.unwrap());
}

#[test]
fn a_transfer_gives_its_type_where_names_of_one_pattern_have_several() {
    let names = ["d0", "d2", "d4", "d6", "d8", "d11", "d21", "d31", "d41", "d51"];
    let creations = (2..).zip(names).map(|(id, name)| (H5Dcreate2, 1, name, id));
    let calls =
        [(H5Fcreate, 0, "/a.h5", 1)].into_iter().chain(creations).chain([(H5Dwrite, 3, "", 0)]);
    let text = of_calls(&calls.collect_vec()).text.unwrap();
    assert!(text.ends_with("- write: { dataset: d2, count: [1], type: i32 }\n"), "{text}");
}
