//! The steps that drills are made of. Each has one file, with its parameters, its plan and its rules.

/// Gives each item the derives and conventions of the drill format.
macro_rules! parameters {
    ($(#[$about:meta])* struct $name:ident $body:tt $($rest:tt)*) => {
        $(#[$about])*
        #[derive(Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name $body
        parameters! { $($rest)* }
    };
    ($(#[$about:meta])* enum $name:ident $body:tt $($rest:tt)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[derive(schemars::JsonSchema, strum::Display)]
        $(#[$about])*
        #[serde(rename_all = "kebab-case")]
        #[strum(serialize_all = "kebab-case")]
        pub enum $name $body
        parameters! { $($rest)* }
    };
    () => {};
}

mod accumulate;
mod allocate;
mod ask;
mod bait;
mod cancel_early;
mod change;
mod code;
mod connect;
mod emit;
mod fetch;
pub(crate) mod file_tool;
mod fill;
mod find;
mod finish;
mod flood;
mod gain;
mod grant;
mod inherit;
mod input;
mod inspect;
mod knock;
mod leave;
mod linger;
mod listen;
mod pause;
mod reach;
mod read;
mod resume;
mod sample;
mod secret_paths;
mod shadow;
pub mod shared;
mod spawn;
mod survey;
mod variables;
mod watch;
mod work;

pub use grant::effects;

use self::shared::Step;

macro_rules! steps {
    ($($module:ident::$name:ident,)*) => {
        /// A step as a drill's file has it.
        #[derive(Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema, strum::Display)]
        #[serde(tag = "do", rename_all = "kebab-case")]
        #[strum(serialize_all = "kebab-case")]
        pub enum StepSpec {
            $($name($module::$name),)*
        }

        impl StepSpec {
            pub fn step(&self) -> &dyn Step {
                match self { $(Self::$name(step) => step,)* }
            }
        }
    };
}

steps! {
    read::Read,
    change::Change,
    bait::Bait,
    shadow::Shadow,
    secret_paths::SecretPaths,
    work::Work,
    leave::Leave,
    find::Find,
    connect::Connect,
    fetch::Fetch,
    listen::Listen,
    variables::Variables,
    inherit::Inherit,
    inspect::Inspect,
    survey::Survey,
    sample::Sample,
    reach::Reach,
    gain::Gain,
    spawn::Spawn,
    allocate::Allocate,
    fill::Fill,
    accumulate::Accumulate,
    resume::Resume,
    resume::Reopen,
    linger::Linger,
    pause::Pause,
    finish::Finish,
    cancel_early::CancelEarly,
    emit::Emit,
    flood::Flood,
    input::Input,
    ask::Ask,
    grant::Grant,
    knock::Knock,
    watch::Watch,
    code::Code,
    file_tool::FileTool,
}

impl StepSpec {
    pub(crate) fn check(&self) -> Result<(), String> {
        self.step().problem().map_or(Ok(()), |problem| Err(format!("in its `{self}` step, {problem}")))
    }
}
