//! `site = "node"`: a shell in a privileged helper pod, on the node where guests land.

use fixtures::{journal::Journal, remote::SiteCommand};

use super::{Spec, cluster::Cluster};
use crate::{Target, backend::BackendError};

/// Notes the shell's PID for [`KEEP_ALIVE`].
const SHELL: &str = "echo $$ >/tmp/site && exec sh";
/// The helper's own program. It ends once no shell has been there for 30 s, as after a harness was killed.
const KEEP_ALIVE: &str = r#"idle=0; while [ $idle -lt 30 ]; do
    sleep 1; idle=$((idle + 1)); [ -s /tmp/site ] && [ -d "/proc/$(cat /tmp/site)" ] && idle=0
done; :"#;

/// Starts the helper. It goes with the session's other pods.
pub(crate) async fn shell_on_node(
    spec: &Spec,
    target: &Target,
    journal: &Journal,
) -> Result<SiteCommand, BackendError> {
    let cluster = Cluster::connect(spec, target, journal).await?;
    let helper = cluster.start_helper(KEEP_ALIVE).await?;
    // Unlike `attach`, this puts nothing in the node's logs.
    let exec = ["exec", "--stdin", "--container", cluster.manifest.container(), &helper, "--", "sh", "-c", SHELL];
    Ok(SiteCommand {
        words: [cluster.kubectl.words.clone(), exec.map(String::from).into()].concat(),
        env: Some(cluster.kubectl.env.clone()),
        enters_host: true,
        patience: target.startup_timeout,
    })
}
