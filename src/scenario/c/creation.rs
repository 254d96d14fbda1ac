//! Prints the dataspaces and the property lists of what is created.

use super::function::Function;
use crate::scenario::plan::{AllocTime, Creation, FileSpace, Kind, Number, Object, Order, Type};

pub const DEFAULT: &str = "H5P_DEFAULT";

impl Function<'_, '_> {
    pub fn links(&mut self, object: &Object) -> &'static str {
        if !object.name.outline().contains('/') {
            return DEFAULT;
        }
        self.shared.helpers.insert("lcpl");
        "lcpl"
    }

    pub fn space(
        &mut self,
        object: &Object,
        shape: &[Number],
        limits: Option<&Vec<Option<Number>>>,
    ) -> &'static str {
        let (label, space, exprs) = (self.label(object), self.local("space"), &self.shared.exprs);
        let limit = |limit: &Option<Number>| {
            limit.as_ref().map_or("H5S_UNLIMITED".into(), |n| exprs.number(n))
        };
        let limits = limits.map_or("NULL".into(), |limits| {
            format!("(hsize_t[]){{{}}}", crate::util::text::join(limits.iter().map(limit), ", "))
        });
        let call = match shape.len() {
            0 => "H5Screate(H5S_SCALAR)".into(),
            dimensions => format!(
                "H5Screate_simple({dimensions}, (hsize_t[]){}, {limits})",
                exprs.list(shape)
            ),
        };
        self.code.line(format!("{space} = CHECK({call}, {label});"));
        space
    }

    pub fn null_space(&mut self) -> &'static str {
        self.code.line("space = H5Screate(H5S_NULL);");
        self.local("space")
    }

    /// Makes the creation property list of a file, a group, or a dataset with this type.
    pub fn creation_list(
        &mut self,
        object: &Object,
        creation: &Creation,
        datatype: Option<&Type>,
    ) -> &'static str {
        let Creation {
            max_shape: _,
            chunk,
            is_compact,
            shuffle,
            deflate,
            fletcher32,
            alloc_time,
            fill_time,
            fill_value,
            track_times,
            attribute_order,
            link_order,
            file_space,
            persist_free_space,
            page_size,
        } = creation;
        let fill_value =
            fill_value.as_ref().zip(datatype).map(|(value, datatype)| match datatype.is_number() {
                true => {
                    format!("H5T_NATIVE_LLONG, &(long long){{{}}}", self.shared.exprs.number(value))
                }
                false => format!("{}, (char[{}]){{0}}", self.datatype(datatype), datatype.size()),
            });
        let exprs = &self.shared.exprs;
        let alloc_time = alloc_time.map(|time| {
            if time == AllocTime::Incremental { "incr".into() } else { time.to_string() }
        });
        let order = |order| match order {
            Order::Tracked => "H5P_CRT_ORDER_TRACKED".into(),
            Order::Indexed => "H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED".into(),
        };
        let strategy = |strategy: FileSpace| {
            format!(
                "H5F_FSPACE_STRATEGY_{}, {}, 1",
                strategy.to_string().to_uppercase(),
                u8::from(*persist_free_space)
            )
        };
        let settings = [
            (
                "chunk",
                chunk
                    .as_ref()
                    .map(|chunk| format!("{}, (hsize_t[]){}", chunk.len(), exprs.list(chunk))),
            ),
            ("layout", is_compact.then(|| "H5D_COMPACT".into())),
            ("shuffle", shuffle.then(String::new)),
            ("deflate", deflate.as_ref().map(|level| exprs.number(level))),
            ("fletcher32", fletcher32.then(String::new)),
            (
                "alloc_time",
                alloc_time.map(|time| format!("H5D_ALLOC_TIME_{}", time.to_uppercase())),
            ),
            (
                "fill_time",
                fill_time.map(|time| format!("H5D_FILL_TIME_{}", time.to_string().to_uppercase())),
            ),
            ("fill_value", fill_value),
            ("obj_track_times", track_times.map(|track| u8::from(track).to_string())),
            ("attr_creation_order", attribute_order.map(order)),
            ("link_creation_order", link_order.map(order)),
            (
                "file_space_strategy",
                file_space.or(persist_free_space.then(FileSpace::default)).map(strategy),
            ),
            ("file_space_page_size", page_size.map(|bytes| bytes.to_string())),
        ];
        if settings.iter().all(|(_, value)| value.is_none()) {
            return DEFAULT;
        }
        let (list, class) = match object.kind {
            Kind::File => ("fcpl", "FILE"),
            Kind::Group => ("gcpl", "GROUP"),
            _ => ("dcpl", "DATASET"),
        };
        let (label, list) = (self.label(object), self.local(list));
        self.code.line(format!("{list} = H5Pcreate(H5P_{class}_CREATE);"));
        for (setting, value) in
            settings.into_iter().filter_map(|(setting, value)| Some((setting, value?)))
        {
            let comma = if value.is_empty() { "" } else { ", " };
            self.code.line(format!("CHECK(H5Pset_{setting}({list}{comma}{value}), {label});"));
        }
        list
    }

    pub fn close_list(&mut self, list: &str) {
        if list != DEFAULT {
            self.code.line(format!("H5Pclose({list});"));
        }
    }
}
