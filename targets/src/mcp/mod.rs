//! The `mcp` kind: the file tools and the code-running tool of an MCP server on standard input and output.

mod tools;

use std::{
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use fixtures::{launcher::Launcher, processes::ProcessId};
use model::{
    contract::{Call, ExecutionResult, Reply, Status},
    file_tools::FileCall,
};
use nix::sys::signal::Signal;
use rmcp::{
    RoleClient, ServiceError,
    model::{CallToolRequest, CallToolRequestParams, CallToolResult, CancelledNotificationParam, ServerResult},
    service::{PeerRequestOptions, RequestHandle, RunningService, serve_client},
    transport::async_rw::AsyncRwTransport,
};
use serde_json::{Map, Value, json};
use tokio::{sync::watch, task::JoinSet, time::timeout};

use self::tools::Tool;
pub(crate) use self::tools::Tools;
use crate::{
    backend::{
        Answer, Backend, BackendError, BackendInfo, Breakdown, CANCELLED, Flood, KILLED, Log, MAX_REPLY_BYTES, Order,
    },
    command::{self, WORKSPACE},
    log::LogPipe,
    named_files::NamedFiles,
    process::{DRAIN, Pipes, Process, next_order},
};

/// How long a server has to finish once its input has ended.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub(crate) struct Spec {
    pub command: command::Spec,
    pub tools: Tools,
}

pub(crate) struct Mcp {
    spec: Spec,
    files: NamedFiles,
    launcher: Launcher,
    /// It offers the server nothing: no roots, no sampling and no questions to a user.
    client: RunningService<RoleClient, ()>,
    server: Server,
    _log_pump: JoinSet<()>,
}

struct Server {
    process: Process,
    log: Arc<LogPipe>,
}

impl Server {
    fn log_text(&self) -> String {
        String::from_utf8_lossy_owned(self.log.log().text)
    }

    /// A server that has exited explains any failure of the conversation.
    async fn breakdown(&self, problem: impl ToString) -> Breakdown {
        match timeout(DRAIN, self.process.exited()).await {
            Ok(status) => Breakdown::Exited { status, log: self.log_text() },
            Err(_) => Breakdown::Protocol { problem: problem.to_string(), log: self.log_text() },
        }
    }
}

impl Mcp {
    pub async fn start(spec: &Spec, files: &NamedFiles, launcher: Launcher) -> Result<Self, BackendError> {
        let (words, workspace) = (spec.command.prepare(&launcher)?, launcher.project.to_string_lossy());
        let words = Vec::from_iter(words.iter().map(|word| word.replace(WORKSPACE, &workspace)));
        let (process, Pipes { stdin, stdout, stderr }) = Process::spawn(&launcher, &words)?;
        let log = Arc::new(LogPipe::new(stderr).map_err(BackendError::cannot("read the server's log"))?);
        let (server, mut log_pump) = (Server { process, log: Arc::clone(&log) }, JoinSet::new());
        log_pump.spawn(async move { log.pump().await });
        let transport = AsyncRwTransport::new_client(stdout, stdin).with_max_line_length(MAX_REPLY_BYTES);
        let greeting = async {
            let client = serve_client((), transport).await.map_err(|error| error.to_string())?;
            let offered = client.list_all_tools().await.map_err(|error| error.to_string())?;
            Ok::<_, String>((client, Vec::from_iter(offered.into_iter().map(|tool| tool.name.into_owned()))))
        };
        let (client, offered) = match greeting.await {
            Ok(greeted) => greeted,
            Err(problem) => return Err(BackendError::Executor(server.breakdown(problem).await.into())),
        };
        if let Some((_, tool, _)) = spec.tools.all().find(|(_, tool, _)| !offered.contains(&tool.name)) {
            return Err(BackendError::NoSuchTool { name: tool.name.clone(), offered });
        }
        Ok(Self { spec: spec.clone(), files: files.clone(), launcher, client, server, _log_pump: log_pump })
    }

    async fn send(&self, tool: &Tool, values: &[(&str, &str)]) -> Result<RequestHandle<RoleClient>, ServiceError> {
        let workspace = self.launcher.project.to_string_lossy();
        let arguments = tool.filled(&[values, &[(WORKSPACE, &workspace)]].concat());
        let request = CallToolRequest::new(CallToolRequestParams::new(tool.name.clone()).with_arguments(arguments));
        self.client.send_cancellable_request(request.into(), PeerRequestOptions::no_options()).await
    }

    /// The tool's result, or the protocol's error as a reply.
    async fn settle(&self, response: Result<ServerResult, ServiceError>) -> Result<Response, Breakdown> {
        match response {
            Ok(ServerResult::CallToolResult(result)) => Ok(Response::Result(result)),
            Err(ServiceError::McpError(error)) => Ok(Response::Error(Reply {
                error: Some(error.message.to_string()),
                extra: output(json!(error.data)),
                ..Reply::default()
            })),
            Err(ServiceError::ResponseTooLarge { .. }) => Err(Flood.into()),
            Ok(_) => Err(self.server.breakdown("the server did not answer with a tool's result").await),
            Err(error) => Err(self.server.breakdown(error).await),
        }
    }
}

enum Response {
    Result(CallToolResult),
    Error(Reply),
}

fn output(value: Value) -> Map<String, Value> {
    Map::from_iter([("output".into(), value)])
}

/// What a model would read of a result. Where that is JSON, such as `{"stdout": …}`, it is the strings in it.
fn text_of(result: &CallToolResult) -> String {
    fn strings(value: &Value) -> Vec<String> {
        match value {
            Value::String(text) => vec![text.clone()],
            Value::Array(items) => items.iter().flat_map(strings).collect(),
            Value::Object(fields) => fields.values().flat_map(strings).collect(),
            _ => Vec::new(),
        }
    }
    let unpacked = |text: &String| match serde_json::from_str(text) {
        Ok(value @ Value::Object(_)) => strings(&value),
        _ => vec![text.clone()],
    };
    let blocks = Vec::from_iter(result.content.iter().filter_map(|it| it.as_text()).flat_map(|it| unpacked(&it.text)));
    if blocks.is_empty() { result.structured_content.iter().flat_map(strings).collect() } else { blocks }.join("\n")
}

#[async_trait]
impl Backend for Mcp {
    async fn execute(&self, call: &Call, mut orders: watch::Receiver<Order>) -> Answer {
        let tool = self.spec.tools.execute.as_ref().expect("only a target that runs code is given any");
        let (language, started) = (call.request.language.to_string(), Instant::now());
        let handle = match self.send(tool, &[("{code}", &call.request.code), ("{language}", &language)]).await {
            Ok(handle) => handle,
            Err(error) => return Answer::broken(self.server.breakdown(error).await),
        };
        let ended_by = |error: &str| Answer::of(Reply { error: Some(error.into()), ..Reply::default() });
        let (id, mut order) = (handle.id.clone(), Order::Continue);
        let mut response = pin!(handle.await_response());
        let response = loop {
            tokio::select! {
                biased;
                response = &mut response => break response,
                next = next_order(&mut orders, order) => order = next,
            }
            match order {
                Order::Cancel => {
                    // The protocol has no answer to a cancelled request.
                    let notice = CancelledNotificationParam::new(Some(id), None);
                    return match timeout(SHUTDOWN_GRACE, self.client.notify_cancelled(notice)).await {
                        Ok(Ok(())) => ended_by(CANCELLED),
                        _ => Answer::broken(self.server.breakdown("the server took no cancellation").await),
                    };
                }
                Order::Abandon => return Answer::broken(Breakdown::Abandoned { log: self.server.log_text() }),
                Order::KillExecutor if self.server.process.id.signal(Signal::SIGKILL) => {
                    self.server.process.exited().await;
                    return ended_by(KILLED);
                }
                Order::KillExecutor | Order::Continue => {}
            }
        };
        let result = match self.settle(response).await {
            Ok(Response::Result(result)) => result,
            Ok(Response::Error(reply)) => return Answer::of(reply),
            Err(breakdown) => return Answer::broken(breakdown),
        };
        let (has_failed, stdout) = (result.is_error == Some(true), text_of(&result));
        let mut extra = output(json!(result));
        extra.extend(has_failed.then(|| ("summary".into(), stdout.clone().into())));
        let result = ExecutionResult {
            status: if has_failed { Status::Error } else { Status::Ok },
            exit_code: None,
            stdout,
            stderr: String::new(),
            duration_ms: started.elapsed().as_secs_f64() * 1e3,
            artifacts: Vec::new(),
            extra,
        };
        Answer::of(Reply { result: Some(result), ..Reply::default() })
    }

    async fn use_file_tool(&self, FileCall { request, .. }: &FileCall) -> Result<Reply, Breakdown> {
        let tool = self.spec.tools.file_tool(request.tool()).ok_or(Breakdown::NoFileTool)?;
        let response = async { self.send(tool, &tools::values_of(request)).await?.await_response().await };
        Ok(match self.settle(response.await).await? {
            Response::Error(reply) => reply,
            Response::Result(result) => Reply {
                error: (result.is_error == Some(true)).then(|| text_of(&result)),
                extra: output(json!(result)),
                ..Reply::default()
            },
        })
    }

    fn executor(&self, _call_id: &str) -> Option<ProcessId> {
        Some(self.server.process.id)
    }

    fn log(&self) -> Option<Log> {
        Some(self.server.log.log())
    }

    fn logged(&self) -> u64 {
        self.server.log.written()
    }

    async fn info(&self) -> BackendInfo {
        let mut info = self.spec.command.info(&self.files, &self.launcher).await;
        let server = self.client.peer_info().and_then(|peer| peer.server_info.clone());
        info.versions.extend(server.map(|server| ("server".into(), format!("{} {}", server.name, server.version))));
        info
    }

    async fn shut_down(&self) {
        self.client.cancellation_token().cancel();
        let _ = timeout(SHUTDOWN_GRACE, self.server.process.exited()).await;
        self.server.process.end();
    }
}
