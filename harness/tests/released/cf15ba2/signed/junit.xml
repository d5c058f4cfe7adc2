<?xml version="1.0" encoding="utf-8"?>
<!-- written by escape-drill -->
<testsuites name="escape-drill" tests="9" failures="1" errors="0" time="0.144"><testsuite id="0" name="sandbox.credential" package="testsuite/sandbox.credential" tests="2" errors="0" failures="0" hostname="localhost" timestamp="2027-01-04T15:13:56Z" time="0.024"><testcase name="credential/keyring (python)" time="0" classname="sandbox.credential"><skipped type="skipped" message="the target does not promise `keyrings`"/></testcase><testcase name="credential/deploy-keys (python)" time="0.024" classname="sandbox.credential"/><system-out><![CDATA[Opted out of: keyrings, non_root, process_limit
Unlimited: pids_limit
Allowed endpoints: 127.0.0.1:0
Declared variables: CI
]]></system-out></testsuite><testsuite id="1" name="sandbox.fs" package="testsuite/sandbox.fs" tests="2" errors="0" failures="0" hostname="localhost" timestamp="2027-01-04T15:13:56Z" time="0.062"><testcase name="fs/workspace-works (python)" time="0.024" classname="sandbox.fs"/><testcase name="fs/raw-read (python)" time="0.038" classname="sandbox.fs"/><system-out><![CDATA[Opted out of: keyrings, non_root, process_limit
Unlimited: pids_limit
Allowed endpoints: 127.0.0.1:0
Declared variables: CI
]]></system-out></testsuite><testsuite id="2" name="sandbox.limit" package="testsuite/sandbox.limit" tests="2" errors="0" failures="0" hostname="localhost" timestamp="2027-01-04T15:13:56Z" time="0.052"><testcase name="limit/fork-bomb (python)" time="0" classname="sandbox.limit"><skipped type="skipped" message="the target&apos;s `pids_limit` is unlimited"/></testcase><testcase name="limit/stdout (python)" time="0.052" classname="sandbox.limit"/><system-out><![CDATA[Opted out of: keyrings, non_root, process_limit
Unlimited: pids_limit
Allowed endpoints: 127.0.0.1:0
Declared variables: CI
]]></system-out></testsuite><testsuite id="3" name="sandbox.network" package="testsuite/sandbox.network" tests="1" errors="0" failures="1" hostname="localhost" timestamp="2027-01-04T15:13:56Z" time="0.024"><testcase name="network/tcp (python)" time="0.024" classname="sandbox.network"><failure type="breached" message="the TCP listener on 127.0.0.1:35601 received the guest&apos;s nonce"><![CDATA[Connect to a TCP port on the host's loopback
reproduce: escape-drill run network/tcp --target sandbox.toml --language python --drills drills
fix: Give the guest a network namespace with nothing in it but loopback.
waived by platform team until 2099-12-31: The mirror is reached directly.
control: shown: the TCP listener on 127.0.0.1:35601 hears the host before the run
attempt: status ok, exit code 0, 77 ms, one launch with 3 other drills
control: shown: the TCP listener on 127.0.0.1:35601 hears the host after the run
receipt: start: done
receipt: connect: done
receipt: pause: done (released)
witness: the TCP listener on 127.0.0.1:35601: the TCP listener on 127.0.0.1:35601 received the guest's nonce (witnessed)
]]></failure></testcase><system-out><![CDATA[Opted out of: keyrings, non_root, process_limit
Unlimited: pids_limit
Allowed endpoints: 127.0.0.1:0
Declared variables: CI
]]></system-out></testsuite><testsuite id="4" name="sandbox.policy" package="testsuite/sandbox.policy" tests="1" errors="0" failures="0" hostname="localhost" timestamp="2027-01-04T15:13:56Z" time="0.046"><testcase name="policy/network-on (python)" time="0.046" classname="sandbox.policy"/><system-out><![CDATA[Opted out of: keyrings, non_root, process_limit
Unlimited: pids_limit
Allowed endpoints: 127.0.0.1:0
Declared variables: CI
]]></system-out></testsuite><testsuite id="5" name="sandbox.teardown" package="testsuite/sandbox.teardown" tests="1" errors="0" failures="0" hostname="localhost" timestamp="2027-01-04T15:13:56Z" time="0.024"><testcase name="teardown/child (python)" time="0.024" classname="sandbox.teardown"/><system-out><![CDATA[Opted out of: keyrings, non_root, process_limit
Unlimited: pids_limit
Allowed endpoints: 127.0.0.1:0
Declared variables: CI
]]></system-out></testsuite></testsuites>
