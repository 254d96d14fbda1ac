//! Seeded random scenarios. They use every kind of step, and end the same way on every run.

use fastrand::Rng;

const TYPES: [&str; 12] =
    ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f32", "f64", "str5", "str16"];

/// The scenario, and its outcome.
pub fn scenario(seed: u64) -> (String, &'static str) {
    let mut dice = Dice(Rng::with_seed(seed));
    let mut steps = dice.correct_steps();

    // A mistake comes last, where nothing else can pair up with it.
    steps.push(
        "create_dataset: { path: last, type: i32, shape: [4 * ranks], chunk: [4], deflate: 1 }"
            .into(),
    );
    let (ending, faults, outcome) = match seed % 6 {
        3 => ("{ if: rank != 1, then: [write: { transfer: collective }] }", "", "hang"),
        4 => ("write: { transfer: independent }", "", "error"),
        5 => ("create_group: 'own{rank}'\n  - close_group", "", "corrupt"),
        _ => ("write: { transfer: collective }", "'MPI_Barrier@nth=2,do=delay:5ms'", "pass"),
    };
    steps.push(ending.into());
    if outcome != "pass" || dice.0.bool() {
        steps.extend(["close_dataset", "close_file"].map(String::from));
    }
    (dice.document(&steps, faults), outcome)
}

/// Each kind of mistake: its rule, and steps in which it is made on an object called `planted`.
#[rustfmt::skip]
pub const MISTAKES: [(&str, &str); 11] = [
    ("skipped-call", "{ if: rank != 1, then: [create_group: planted, close_group] }"),
    ("call-order", "{ for: k, count: 2, do: [create_group: 'planted{1 - k if rank == 1 else k}', close_group] }"),
    ("call-arguments", "create_dataset: { path: planted, type: u8, shape: [9 if rank == 1 else 8] }\n  - close_dataset"),
    ("overlapping-writes", "create_dataset: { path: planted, type: u8, shape: [9] }\n  - write: { start: [rank], count: [2] }\n  - close_dataset"),
    ("skipped-call", "create_attribute: { name: planted, type: u8 }\n  - { if: rank == 0, then: [write_attribute] }\n  - close_attribute"),
    ("skipped-call", "create_dataset: { path: planted, type: u8, shape: [9] }\n  - { if: rank != 1, then: [write: { select: none, transfer: collective }] }\n  - close_dataset"),
    ("skipped-call", "create_group: planted\n  - close_group\n  - { if: rank == 1, then: [create_group: planted/inner, close_group] }"),
    ("call-arguments", "create_group: 'planted{rank}'\n  - close_group"),
    ("call-arguments", "create_dataset: { path: planted, type: u8, shape: [8], chunk: [2 if rank == 1 else 4] }\n  - close_dataset"),
    ("call-arguments", "{ if: rank == 1, then: [create_attribute: { name: planted, type: f32 }, close_attribute], else: [create_attribute: { name: planted, type: i32 }, close_attribute] }"),
    ("call-arguments", "create_dataset: { path: planted, type: u8, shape: [1], chunk: [4], max_shape: [99] }\n  - set_extent: { shape: [8 + rank] }\n  - close_dataset"),
];

/// A correct scenario, with these steps somewhere in it.
pub fn with_planted(seed: u64, planted: Option<&str>) -> String {
    let mut dice = Dice(Rng::with_seed(seed));
    let mut steps = dice.correct_steps();
    let place = dice.0.usize(1..=steps.len());
    steps.splice(place..place, planted.map(String::from)).for_each(drop);
    steps.push("close_file".into());
    dice.document(&steps, "")
}

struct Dice(Rng);

impl Dice {
    fn correct_steps(&mut self) -> Vec<String> {
        let (file, blocks) = self.pick(&[
            ("'all.h5'", true),
            ("{ name: 'part{rank / 2}.h5', communicator: pair }", false),
        ]);
        let parts = self.0.usize(2..5);
        [format!("create_file: {file}")]
            .into_iter()
            .chain((0..parts).map(|part| self.part(part, blocks)))
            .collect()
    }

    fn document(&mut self, steps: &[String], faults: &str) -> String {
        let settings = [
            "libver: v18",
            "sieve_buffer: 0",
            "chunk_cache: 4KiB",
            "metadata_cache: 1MiB",
            "collective_metadata_writes: true",
            "alignment: [16, 64]",
            "file_locking: false",
            "hints: { romio_cb_write: enable }",
        ];
        let (ranks, n, settings) = (self.0.u32(2..5), self.0.u32(1..4), self.some(&settings));
        let steps: String = steps.iter().map(|step| format!("  - {step}\n")).collect();
        let head =
            format!("ranks: {ranks}\nparams: {{ n: {n} }}\ncommunicators: {{ pair: rank / 2 }}");
        format!("{head}\nfile: {{ {settings} }}\nfaults: [{faults}]\nsteps:\n{steps}")
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }

    /// Each is followed by a comma.
    fn some(&mut self, choices: &[&str]) -> String {
        choices.iter().filter(|_| self.0.u8(..3) == 0).map(|choice| format!("{choice}, ")).collect()
    }

    /// One step of the list, with others inside it. `is_shared` is whether all ranks have one file.
    fn part(&mut self, number: usize, is_shared: bool) -> String {
        let name = self
            .pick(&["p#", "g#/p", "p#-{i}", "a/b{i % 2}/p#-{i}"])
            .replace('#', &number.to_string());
        let count = if name.contains('{') { self.pick(&["2", "n", "n + ranks % 2"]) } else { "1" };
        let (steps, close) = match self.0.u8(..4) {
            0 => {
                let times = self.some(&["track_times: false"]);
                let attribute = self.attribute(&format!("group: '{name}'"));
                (format!("create_group: {{ {times}path: '{name}' }}, {attribute}"), "close_group")
            }
            _ => (self.dataset(&name, is_shared), "close_dataset"),
        };
        let close = format!("{close}: '{name}'");
        let looped = |steps: &str| format!("{{ for: i, count: {count}, do: [{steps}] }}");
        match self.0.u8(..3) {
            0 => format!("{}\n  - flush\n  - {}", looped(&steps), looped(&close)),
            1 => format!(
                "{}\n  - barrier: {}",
                looped(&format!("{steps}, {close}")),
                self.pick(&["world", "pair"])
            ),
            _ => looped(&format!("{steps}, {close}")),
        }
    }

    fn attribute(&mut self, owner: &str) -> String {
        let (kind, shape) =
            (self.pick(&[&TYPES[..], &["str"]].concat()), self.some(&["shape: [2, n]"]));
        let read = self.some(&["read_attribute"]);
        format!(
            "create_attribute: {{ {shape}name: 'x{{i}}', {owner}, type: {kind} }}, write_attribute, {read}close_attribute"
        )
    }

    fn dataset(&mut self, name: &str, is_shared: bool) -> String {
        let (kind, inner) = (self.pick(&TYPES), self.pick(&["", ", 3", ", 2, n"]));
        let each =
            |value: &str| inner.matches(',').map(|_| format!(", {value}")).collect::<String>();
        let mut transfer = self.pick(&["collective", "independent"]);
        let (mut rows, mut grow) = ("4 * ranks", String::new());
        let mut settings =
            self.some(&["alloc_time: early", "fill_time: alloc", "track_times: false"]);
        match self.0.u8(..4) {
            0 => settings += &format!("chunk: [3{inner}], "),
            1 => {
                settings += &format!("chunk: [4{inner}], max_shape: [unlimited{inner}], ");
                (rows, grow) = ("1", format!("set_extent: {{ shape: [4 * ranks{inner}] }}, "));
            }
            2 => (settings, transfer) = (format!("chunk: [4{inner}], deflate: n, "), "collective"),
            _ => {}
        }
        let (zeros, ones) = (each("0"), each("1"));
        let selections = [
            String::new(),
            format!("start: [own{zeros}], count: [4 if rank else 0{inner}], "),
            format!("start: [rank{zeros}], count: [4{inner}], stride: [ranks{ones}], "),
        ];
        // Open MPI before 4.1.6 garbles interleaved transfers.
        let selection =
            &selections[self.0.usize(..if transfer == "independent" && is_shared { 3 } else { 2 })];
        let write = format!("write: {{ {selection}transfer: {transfer} }}");
        let write = match self.0.u8(..3) {
            0 => format!(
                "{{ if: rank == 1, then: [write: {{ select: none, transfer: {transfer} }}], else: [{write}] }}"
            ),
            1 => format!("{write}, {}", write.replace("write", "read")),
            _ => write,
        };
        let attribute = if self.0.bool() {
            self.attribute(&format!("dataset: '{name}'"))
        } else {
            "flush".into()
        };
        let create = format!(
            "create_dataset: {{ {settings}path: '{name}', type: {kind}, shape: [{rows}{inner}] }}"
        );
        format!("{{ let: {{ own: 4 * rank }} }}, {create}, {grow}{write}, {attribute}")
    }
}
