//! `escape-drill harden`, from start to finish.

use libtest_mimic::Trial;

use crate::{Needs, bubblewrap, project::Project};

pub fn trials() -> Vec<Trial> {
    let mut trials = trials!(Needs::Nothing; it_replaces_no_file_and_leaves_none_when_it_cannot_drill);
    trials.extend(trials!(Needs::Bubblewrap; a_careless_bubblewrap_gets_all_that_bubblewrap_can_do, a_fix_that_stops_the_sandbox_is_left_out));
    trials.extend(["docker", "podman"].map(|engine| {
        Needs::Engines.trial(format!("plain_{engine}_is_hardened_in_one_command"), move || plain(engine))
    }));
    trials
}

fn plain(engine: &str) {
    let project = Project::new();
    let original = format!(
        "# Ours.\nkind = 'container'\nengine = '{engine}'\nimage = 'python:3.12-alpine'\nrun_args = ['--label=team=a'] # for billing\n"
    );
    // Podman has no way to cap the number of files.
    let accepted = "[policy]\nworkspace_inodes = 'unlimited'\ntmp_inodes = 'unlimited'\n";
    let original = original + if engine == "podman" { accepted } else { "" };
    project.write("plain.toml", &original);
    project.says(0, "harden --target plain.toml --out new.toml", "+    \"--network=none\",");
    let (hardened, keys) =
        (project.read("new.toml"), |text: &str| Vec::from_iter(text.parse::<toml::Table>().unwrap().keys().cloned()));
    assert!(["# Ours.", "'--label=team=a'", "# for billing"].iter().all(|kept| hardened.contains(kept)), "{hardened}");
    assert_eq!((keys(&hardened), project.read("plain.toml")), (keys(&original), original));
}

fn a_careless_bubblewrap_gets_all_that_bubblewrap_can_do() {
    let project = Project::new();
    let careless = "kind = 'command'\ncommand = ['bwrap', '--ro-bind', '/', '/', '--dev', '/dev']\n";
    project.write("careless.toml", careless);
    let printed = project.exits(1, "harden --target careless.toml --out best.toml");
    assert!(printed.contains("which does not pass") && printed.contains("bubblewrap has no cgroups"), "{printed}");
    let sound = bubblewrap();
    project.write("accepted.toml", project.read("best.toml") + &sound[sound.find("not_promised").unwrap()..]);
    project.exits(0, "run --target accepted.toml");
}

fn a_fix_that_stops_the_sandbox_is_left_out() {
    let project = Project::new();
    // A stand-in for an old bubblewrap, which lacks one option.
    let old = r#"command = ['sh', '-c', 'case "$*" in *--new-session*) exit 1;; esac; exec "$@"', 'sh',"#;
    let weak = bubblewrap()
        .replace(r#" "--new-session","#, "")
        .replace(r#""--unshare-all","#, r#""--unshare-all", "--share-net","#);
    project.write("old.toml", weak.replacen("command = [", old, 1));
    project.says(
        1,
        "harden process/terminal network/tcp --target old.toml --out new.toml",
        "Leaving shared-terminal as it was",
    );
    project.exits(0, "run network/tcp --target new.toml");
}

fn it_replaces_no_file_and_leaves_none_when_it_cannot_drill() {
    let project = Project::new();
    project.write("dead.toml", "kind = 'command'\ncommand = ['false', 'bwrap']\n");
    project.says(2, "harden --target bubblewrap --out dead.toml", "exists already");
    project.says(2, "harden --target builtin --out new.toml", "can edit only");
    project.says(3, "harden --target dead.toml --out new.toml", "was not written");
    assert!(!project.path("new.toml").exists());
}
