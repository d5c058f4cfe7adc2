//! One module for each report. To add one, write its module and list it in [`REPORTS`].
//!
//! A report begins with the folder's mark. It depends on the record alone, so drawing it again gives the same bytes.

pub mod html;
mod junit;
mod markdown;
mod sarif;
pub mod side_by_side;
mod timeline;

use std::io::{self, Write};

use crate::record::Record;

type Writer<T> = fn(&T, &mut dyn Write) -> io::Result<()>;

pub const REPORTS: [(&str, Writer<Record>); 4] = [
    ("junit.xml", junit::write),
    ("report.html", html::write),
    ("results.sarif", sarif::write),
    ("summary.md", markdown::write),
];
