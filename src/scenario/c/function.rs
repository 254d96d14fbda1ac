//! The body of `main` or `verify`: its loops and conditions, and the variables that it needs.

use std::collections::{BTreeMap, BTreeSet};

use super::code::Code;
use super::{Shared, text};
use crate::scenario::plan::expr::Term;
use crate::scenario::plan::{Kind, Object, Step, Steps, Template};

pub struct Function<'a, 'p> {
    pub shared: &'a mut Shared<'p>,
    pub code: Code,
    /// Each buffer for a name: its size, and what it is sure to hold here.
    buffers: BTreeMap<&'static str, (usize, Option<Template>)>,
    /// Each identifier, and whether anything reads it.
    ids: BTreeMap<String, bool>,
}

impl<'a, 'p> Function<'a, 'p> {
    pub fn new(shared: &'a mut Shared<'p>) -> Self {
        Self { shared, code: Code::default(), buffers: BTreeMap::new(), ids: BTreeMap::new() }
    }

    /// The declarations, and the statements.
    pub fn finish(mut self) -> [String; 2] {
        let mut head = Code::default();
        let buffers = self.buffers.iter().map(|(name, (size, _))| format!("{name}[{size}]"));
        let lists = [
            (
                "hid_t",
                crate::util::text::join(self.ids.keys().map(|id| format!("{id} = -1")), ", "),
            ),
            ("char", crate::util::text::join(buffers, ", ")),
        ];
        for (kind, list) in lists.iter().filter(|(_, list)| !list.is_empty()) {
            head.line(format!("{kind} {list};"));
        }
        for (id, _) in self.ids.iter().filter(|(_, is_read)| !**is_read) {
            self.code.line(format!("(void){id}; /* left open */"));
        }
        [head.to_string(), self.code.to_string()]
    }

    pub fn steps<A>(&mut self, steps: &Steps<A>, print: fn(&mut Self, &A)) {
        let mut values = Vec::new();
        for step in steps {
            match &step.value {
                Step::If { condition, then, otherwise } => {
                    self.code.gap();
                    self.branch("", condition.root(), [then, otherwise], print);
                    self.code.end();
                    self.code.gap();
                }
                Step::For { variable, count, steps } => {
                    self.code.gap();
                    self.repeat(
                        &text::variable(variable),
                        &self.shared.exprs.operand(count),
                        steps,
                        print,
                    );
                    self.shared.exprs.take_use(variable);
                    self.code.gap();
                }
                Step::Let { variable, value } => values.push((self.code.len(), variable, value)),
                Step::Do(action) => print(self, action),
            }
        }
        for (at, variable, value) in values.into_iter().rev() {
            if self.shared.exprs.take_use(variable) {
                let value = self.shared.exprs.number(value);
                self.code.insert(
                    at.min(self.code.len()),
                    format!("long {} = {value};", text::variable(variable)),
                );
            }
        }
        self.forget_names();
    }

    pub fn repeat<A>(
        &mut self,
        variable: &str,
        count: &str,
        steps: &Steps<A>,
        print: fn(&mut Self, &A),
    ) {
        self.code.begin(&format!("for (long {variable} = 0; {variable} < {count}; {variable}++)"));
        self.forget_names();
        self.steps(steps, print);
        self.code.end();
    }

    fn branch<A>(
        &mut self,
        lead: &str,
        condition: &Term,
        [then, otherwise]: [&Steps<A>; 2],
        print: fn(&mut Self, &A),
    ) {
        if then.is_empty() && !otherwise.is_empty() {
            return self.branch(
                lead,
                &Term::Not(condition.clone().into()),
                [otherwise, then],
                print,
            );
        }
        let head = format!("{lead}if ({})", self.shared.exprs.condition(condition));
        if lead.is_empty() {
            self.code.begin(&head)
        } else {
            self.code.go_on(&head)
        }
        self.steps(then, print);
        match &otherwise[..] {
            [] => {}
            [only] if let Step::If { condition, then, otherwise } = &only.value => {
                self.branch("else ", condition.root(), [then, otherwise], print);
            }
            _ => {
                self.code.go_on("else");
                self.steps(otherwise, print);
            }
        }
    }

    fn forget_names(&mut self) {
        self.buffers.values_mut().for_each(|(_, held)| *held = None);
    }

    /// A C string for `template`: a literal, or else `buffer`, which is filled first if need be.
    pub fn string(&mut self, buffer: &'static str, template: Template) -> String {
        if template.parts.is_empty() {
            return text::literal(&template.tail);
        }
        let (size, held) = self.buffers.entry(buffer).or_default();
        *size = (*size).max((template.longest() + 1).next_power_of_two());
        if held.as_ref() != Some(&template) {
            let escaped = |text: &str| text.replace('%', "%%");
            let parts = template.parts.iter().map(|(text, hole)| match hole.width {
                0 => format!("{}%ld", escaped(text)),
                width => format!("{}%0{width}ld", escaped(text)),
            });
            let format = text::literal(&(parts.collect::<String>() + &escaped(&template.tail)));
            let values = crate::util::text::join(
                template.exprs().map(|expr| self.shared.exprs.long(expr)),
                ", ",
            );
            self.code.line(format!("snprintf({buffer}, sizeof {buffer}, {format}, {values});"));
            *held = Some(template);
        }
        buffer.into()
    }

    /// What HDF5 calls the object.
    pub fn name(&mut self, object: &Object) -> String {
        let buffer = match object.kind {
            Kind::File => "file_name",
            Kind::Group => "group_path",
            Kind::Dataset | Kind::Datatype | Kind::Link => "path",
            Kind::Attribute => "attribute_name",
        };
        self.string(buffer, object.name.value.clone())
    }

    /// What messages call it, and what its values follow from.
    pub fn label(&mut self, object: &Object) -> String {
        if object.kind == Kind::Attribute {
            self.string("label", object.label())
        } else {
            self.name(object)
        }
    }

    /// Declares an identifier that is set and then used.
    pub fn local(&mut self, name: &'static str) -> &'static str {
        self.ids.insert(name.into(), true);
        name
    }

    /// The place of an object's identifier.
    pub fn id(&mut self, object: &Object, is_read: bool) -> String {
        let Some(variable) = self.shared.variables.of(object) else {
            self.shared.helpers.insert("handle");
            let path = if object.kind == Kind::File { "\"\"".into() } else { self.label(object) };
            return format!("*handle({}, {path})", self.name(object.file()));
        };
        *self.ids.entry(variable.clone()).or_default() |= is_read;
        variable
    }
}

/// Which variable holds each object's identifier.
pub struct Variables {
    several_open: BTreeSet<Kind>,
    /// The variable of each object, for those of these kinds in which all objects have fixed names.
    fixed: BTreeMap<(Kind, String, String), String>,
}

impl Variables {
    /// Chooses the variables. `several_open` are the kinds of which a rank has several open at
    /// once.
    pub fn new<'o>(
        objects: impl Iterator<Item = &'o Object> + Clone,
        several_open: &BTreeSet<Kind>,
    ) -> Self {
        let varies = |object: &Object| {
            object.file().name.exprs().chain(object.path().exprs()).next().is_some()
        };
        let all = || objects.clone().flat_map(Object::lineage);
        let varying: BTreeSet<_> =
            all().filter(|object| varies(object)).map(|object| object.kind).collect();
        let (mut fixed, mut taken) = (BTreeMap::new(), BTreeSet::new());
        for object in all()
            .filter(|object| several_open.contains(&object.kind) && !varying.contains(&object.kind))
        {
            fixed.entry(Self::key(object)).or_insert_with(|| {
                let mut variable =
                    format!("{}_id", text::word(&format!("{} {}", object.kind, object.name), '_'));
                while !taken.insert(variable.clone()) {
                    variable.push('_');
                }
                variable
            });
        }
        Self { several_open: several_open.clone(), fixed }
    }

    fn key(object: &Object) -> (Kind, String, String) {
        (object.kind, object.file().name.to_string(), object.path().to_string())
    }

    /// The variable for an object's identifier; `None` if that has to be looked up by name.
    fn of(&self, object: &Object) -> Option<String> {
        if self.several_open.contains(&object.kind) {
            self.fixed.get(&Self::key(object)).cloned()
        } else {
            Some(object.kind.to_string())
        }
    }
}
