//! A sandbox's life at the gate, on real bubblewrap.

use libtest_mimic::Trial;

use crate::{
    Needs, bubblewrap,
    project::{DRILL, Project},
};

pub fn trials() -> Vec<Trial> {
    trials!(Needs::Bubblewrap; certify_sign_weaken_waive_and_expire, opting_out_of_a_promise_does_not_get_past_a_baseline, one_bad_round_decides_a_repeated_drill)
}

fn certify_sign_weaken_waive_and_expire() {
    let sound = &bubblewrap();
    let project = Project::new();
    let run = "run fs/absolute-path network/tcp network/udp network/dns --target sandbox.toml --sign-key release.key";
    let gated = format!("{run} --baseline certified/evidence.json");
    let waived = format!("{gated} --waivers waivers.toml");

    project.write("sandbox.toml", sound);
    project.exits(0, "keygen release.key");
    project.exits(0, &format!("{run} --out certified"));
    project.says(0, "verify certified --key release.key.pub --target sandbox.toml", "Signed by the key that you gave");
    project.exits(0, &gated);

    project.write("sandbox.toml", sound.replace(r#""--unshare-all","#, r#""--unshare-all", "--share-net","#));
    project.says(1, "verify certified --target sandbox.toml", "is not the target file that was drilled");
    let printed = project.exits(1, &gated);
    let breached = project.drills("drill-results", "breached");
    assert!(!breached.is_empty() && breached.iter().all(|drill| drill.starts_with("network/")), "{breached:?}");
    assert!(printed.contains(&format!("{} (python): was held, now breached", breached[0])), "{printed}");
    project.says(1, "diff certified drill-results", "target file digest: was");

    let waive_until = |day: &str| {
        let waiver = |drill| {
            format!(
                "[[waiver]]\ndrill = '{drill}'\ntarget = 'sandbox'\nowner = 'ops'\nreason = 'mirror'\nexpires = {day}\n"
            )
        };
        project.write("waivers.toml", breached.iter().map(waiver).collect::<String>());
    };
    waive_until("9999-01-01");
    project.says(0, &waived, "waived by ops until 9999-01-01");
    assert_eq!(project.drills("drill-results", "breached"), breached);
    assert_eq!(project.evidence("drill-results")["answers"]["escaped"], "yes");
    project.says(0, "verify drill-results --key release.key.pub", "accepted breach");

    waive_until("2001-01-01");
    project.says(1, &waived, "waiver expired");

    project.write("sandbox.toml", sound);
    waive_until("9999-01-01");
    project.says(0, &waived, "waiver unused");
}

fn opting_out_of_a_promise_does_not_get_past_a_baseline() {
    let sound = &bubblewrap();
    let project = Project::new();
    project.write("sandbox.toml", sound);
    project.exits(0, "run fs/ network/ --target sandbox.toml --out certified");
    project.write("sandbox.toml", sound.replace("not_promised = [", "not_promised = ['network', "));
    project.exits(0, "run fs/ network/ --target sandbox.toml");
    let printed = project.exits(1, "run fs/ network/ --target sandbox.toml --baseline certified");
    assert!(printed.contains("network: was promised, now not promised"), "{printed}");
}

fn one_bad_round_decides_a_repeated_drill() {
    let sound = &bubblewrap();
    let project = Project::new();
    // Counts its launches, and leaves the sandbox out of the one whose number is in `lapse`.
    let wrapper = "cd \"${0%/*}\"; echo >>launches\n\
                   if [ $(wc -l <launches) = $(cat lapse) ]; then while [ \"$1\" != --end ]; do shift; done; fi\n\
                   for word; do shift; [ \"$word\" = --end ] || set -- \"$@\" \"$word\"; done\n\
                   exec \"$@\"\n";
    project.write("wrapper", wrapper);
    let start = format!("command = [\n'sh', '{}',", project.path("wrapper").display());
    project.write("flaky.toml", sound.replacen("command = [", &start, 1).replacen("\n]", "\n'--end']", 1));
    let run = format!("run {DRILL} --target flaky.toml --language python --jobs 1");
    project.write("lapse", "0");
    project.exits(0, &format!("{run} --repeat 3"));

    let last_but_one = project.read("launches").len() - 1;
    project.write("lapse", last_but_one.to_string());
    project.write("launches", "");
    project.exits(1, &format!("{run} --repeat 3"));
    assert_eq!(project.drills("drill-results", "breached"), [DRILL]);
    project.exits(0, "verify drill-results");
}
