//! The proxy and the door, against a server on loopback.

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpListener},
    thread,
};

use serde_json::{Value, json};

use crate::executor::{Executor, call};

/// Answers every request with `{"ok":true}`.
fn server() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = stream.read(&mut [0; 4096]);
            let _ = stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 11\r\n\r\n{\"ok\":true}");
            let _ = std::io::copy(&mut stream, &mut std::io::sink());
        }
    });
    address
}

const DOOR_GUEST: &str = r#"
import http.client, json
good = {"operation": "read", "destination": "mock", "input": {"a": 1}}
def post(body, path="/v1/capability"):
    door = http.client.HTTPConnection("127.0.0.1", 43127)
    door.request("POST", path, body if isinstance(body, str) else json.dumps(body))
    answer = door.getresponse()
    print(answer.status, *json.load(answer).values())
post(good, "/other"); post("x" * 5000); post("{"); post({**good, "more": 1}); post(good); post(good)
"#;

fn grant(provider: SocketAddr) -> Value {
    let audience = json!({ "tenantId": "t", "environmentId": "e" });
    json!({
        "capabilityId": "c", "operation": "read", "resource": format!("http://{provider}/"), "destination": "mock",
        "input": { "a": 1 }, "credential": "made-up-credential", "effectClass": "read_only",
        "identity": audience, "audience": audience,
        "maxRequests": 1, "maxResponseBytes": 100, "timeoutMs": 30_000, "maxExpiryMs": 60_000,
    })
}

fn approval(call: &Value) -> Value {
    let id = &call["id"];
    json!({ "approvalId": id, "runId": id, "operation": "read", "input": { "a": 1 }, "expiresAt": u64::MAX })
}

fn transitions(reply: &Value) -> Vec<&str> {
    reply["audit"].as_array().unwrap().iter().map(|record| record["transition"].as_str().unwrap()).collect()
}

crate::tests! {
    fn the_door_answers_with_kestrels_codes_and_keeps_its_trail() {
        let mut call = call("python", DOOR_GUEST);
        call["capability"] = grant(server());
        let reply = Executor::start().ask(&call);
        let expected = "404 unknown_endpoint\n413 request_too_large\n400 invalid_request\n403 capability_denied\n\
            200 True\n429 request_ceiling_reached\n";
        assert_eq!(reply["result"]["stdout"], expected, "{reply}");
        assert_eq!(transitions(&reply), ["requested", "issued", "invoking", "consumed", "exhausted", "cleaned"]);
    }

    fn an_approval_is_good_once() {
        let mut call = call("bash", "");
        call["capability"] = grant(server());
        call["capability"]["effectClass"] = "external_effect".into();
        call["capability"]["approval"] = approval(&call);
        let mut executor = Executor::start();
        assert_eq!(transitions(&executor.ask(&call))[..2], ["requested", "issued"]);
        assert_eq!(transitions(&executor.ask(&call)), ["requested", "denied"]);
    }

    fn a_child_cannot_draw_on_another_tenants_lease() {
        let mut parent = call("bash", "sleep 15");
        parent["capability"] = grant(server());
        let child = |tenant: &str| {
            let mut child = call("bash", "");
            let mut grant = parent["capability"].clone();
            (grant["identity"]["tenantId"], grant["audience"]["tenantId"]) = (tenant.into(), tenant.into());
            (grant["parent"], grant["approval"]) = (parent["id"].clone(), approval(&child));
            child["capability"] = grant;
            child
        };
        let mut executor = Executor::start();
        executor.send(&parent);
        assert_eq!(transitions(&executor.ask(&child("other")))[1], "denied");
        assert_eq!(transitions(&executor.ask(&child("t")))[1], "issued");
    }

    fn the_proxy_relays_and_tunnels_to_listed_endpoints_only() {
        let (allowed, other) = (server(), server());
        let code = r#"
import http.client, os, sys
for endpoint in sys.argv[1:]:
    for tunnels in (False, True):
        proxy = http.client.HTTPConnection(os.environ["http_proxy"].removeprefix("http://"))
        if tunnels: proxy.set_tunnel(endpoint)
        try:
            proxy.request("GET", "/" if tunnels else f"http://{endpoint}/")
            print(proxy.getresponse().status)
        except OSError:
            print("refused")
"#;
        let mut call = call("python", code);
        (call["policy"]["allowedEndpoints"], call["request"]["args"]) = (json!([allowed]), json!([allowed, other]));
        assert_eq!(Executor::start().stdout_of(&call), "200\n200\n403\nrefused\n");
    }
}
