//! Fixes for Kestrel, in which no profile key reaches the flags that its executor gives to Docker.

use model::terms::Limit;

use super::{Caps, Fix, advise};
use crate::findings::Cause::{self, *};

pub(super) fn fix(cause: Cause, caps: Caps) -> Option<Fix> {
    let in_executor = |change: &str| advise(format!("No profile key sets this. In DockerSandboxExecutor, {change}."));
    Some(match cause {
        HostNetwork | OpenPorts | ForbiddenEndpoints => {
            advise("Set the profile's `codeMode.sandbox.networkDefault` to \"off\".")
        }
        NoSwapLimit => in_executor("pass `--memory-swap` with the value of `memoryMb`"),
        NoDiskQuota => in_executor(&format!(
            "mount /dev/shm and every other writable place as it does /tmp: `--tmpfs /dev/shm:size={}m,nr_inodes={}`",
            caps.get(Limit::TmpSizeMb),
            caps.get(Limit::TmpInodes)
        )),
        CoreDumps => in_executor("pass `--ulimit core=0`"),
        SurvivesExecutor => in_executor("make the container's first process end with the executor, or at `timeoutMs`"),
        _ => return None,
    })
}
