//! The ways in which a program is run.

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Way {
    Default,
    XlaAlone,
    Eager,
}

impl Way {
    pub const ALL: [Self; 3] = [Self::Default, Self::XlaAlone, Self::Eager];

    /// As the command line spells it.
    pub fn name(self) -> String {
        self.to_possible_value().expect("no way is skipped").get_name().to_owned()
    }

    /// Settings hold for a whole process, so each way needs its own.
    pub fn setting(self) -> (&'static str, &'static str) {
        ("TRACEWRIGHT_NATIVE", if self == Self::XlaAlone { "0" } else { "1" })
    }
}
