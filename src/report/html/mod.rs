//! `report.html`: one file, with no script and nothing to fetch. The templates escape every value.

mod graph;
mod run;
mod searches;
mod tree;

use std::sync::LazyLock;

use include_dir::{Dir, include_dir};
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use serde_json::{Value, json};

use super::prose::{Prose, escape_html};
use crate::evidence::outcome::{Counts, Outcome};
use crate::util::text;
pub use run::run;
pub use searches::{candidates, claims, discoveries, grid, likeness, line, scenarios, sizes};

/// No page is larger, however many ranks there are and whatever they print.
const MAX_BYTES: usize = 2_000_000;

/// What a kind of report shows besides its words.
pub struct Picture {
    template: &'static str,
    /// Whose colour the page takes.
    outcome: Option<Outcome>,
    data: Value,
}

static TEMPLATES: LazyLock<Environment> = LazyLock::new(|| {
    static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/report/html/templates");
    let mut templates = Environment::new();
    let syntax =
        minijinja::syntax::SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
    templates.set_syntax(syntax.expect("the default delimiters are valid"));
    templates.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    templates.set_auto_escape_callback(|_| AutoEscape::Html);
    templates.set_formatter(|out, state, value| {
        match value.as_str().filter(|_| !value.is_safe()) {
            Some(words) => Ok(out.write_str(&escape_html(&text::printable(words)))?),
            None => minijinja::escape_formatter(out, state, value),
        }
    });
    for file in FILES.files() {
        let (name, source) = file.path().to_str().zip(file.contents_utf8()).expect("it is UTF-8");
        templates.add_template(name, source).expect("the templates are tested");
    }
    templates
});

pub fn page(command: &str, prose: &Prose, picture: &Picture) -> String {
    let render = |context: &Value| {
        let template = TEMPLATES.get_template(picture.template);
        template.and_then(|page| page.render(Serde(context))).expect("the templates are tested")
    };
    let mut context = json!({
        "command": command, "prose": prose, "outcome": picture.outcome, "data": picture.data,
    });
    let mut page = render(&context);
    for (characters, items) in [(20_000, 2000), (4000, 400), (1000, 100), (300, 30), (100, 8)] {
        if page.len() >= MAX_BYTES {
            shorten(&mut context, characters, items);
            context["is_shortened"] = true.into();
            page = render(&context);
        }
    }
    page
}

fn shorten(value: &mut Value, characters: usize, items: usize) {
    match value {
        Value::String(words) => *words = text::clipped(words, characters),
        Value::Array(list) => {
            list.truncate(items);
            list.iter_mut().for_each(|item| shorten(item, characters, items));
        }
        Value::Object(map) => map.values_mut().for_each(|item| shorten(item, characters, items)),
        _ => {}
    }
}

/// Some trials as the parts of a bar.
fn bar(counts: &Counts) -> Value {
    counts
        .seen()
        .map(|outcome| json!({ "outcome": outcome, "count": counts.of(outcome) }))
        .collect()
}
