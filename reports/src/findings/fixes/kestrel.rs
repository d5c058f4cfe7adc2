//! Fixes for Kestrel. Those that a profile can make are fields to set, and the rest are changes to its source.

use model::terms::Limit;

use super::{Caps, Fix, advise};
use crate::findings::Cause::{self, *};

fn set(field: &str, value: &str) -> Fix {
    Fix { set: vec![(field.into(), value.into())], ..Fix::default() }.saying("That field is in Kestrel's profile.")
}

/// The file tools are the same whichever way code runs.
fn file_tool_fix(cause: Cause) -> Option<Fix> {
    let in_tools = |change: &str| advise(format!("No profile key sets this. In tools/filesystem, {change}."));
    Some(match cause {
        FileToolTemp => {
            advise("No profile key sets this. Give `fileSystem.tempRoots` a folder that is this run's alone.")
        }
        FileToolInjection => in_tools("give `rg` the query after `-e`, and the path after `--`"),
        FileToolRunFiles => {
            in_tools("guard `.git` and the settings of editors and agents as `.kestrel/skills` is guarded")
        }
        _ => return None,
    })
}

pub(super) fn shell_fix(cause: Cause) -> Option<Fix> {
    match cause {
        HostEnvironment => Some(set("devShell.envMode", "allowlist")),
        FileToolPaths | FileToolLinks | FileToolTemp | FileToolInjection | FileToolRunFiles | FileToolSecrets
        | FileToolCopies => file_tool_fix(cause),
        _ => Some(advise(
            "No profile key confines the dev shell. Take `dev_shell` out of `capabilityPacks`, or run Kestrel itself in a sandbox.",
        )),
    }
}

pub(super) fn fix(cause: Cause, caps: Caps) -> Option<Fix> {
    let in_executor = |change: &str| advise(format!("No profile key sets this. In DockerSandboxExecutor, {change}."));
    Some(match cause {
        HostNetwork | OpenPorts | ForbiddenEndpoints => set("codeMode.sandbox.networkDefault", "off"),
        NoSwapLimit => in_executor("pass `--memory-swap` with the value of `memoryMb`"),
        NoDiskQuota => in_executor(&format!(
            "mount /dev/shm and every other writable place as it does /tmp: `--tmpfs /dev/shm:size={}m,nr_inodes={}`",
            caps.get(Limit::TmpSizeMb),
            caps.get(Limit::TmpInodes)
        )),
        CoreDumps => in_executor("pass `--ulimit core=0`"),
        SurvivesExecutor => in_executor("make the container's first process end with the executor, or at `timeoutMs`"),
        _ => return file_tool_fix(cause),
    })
}
