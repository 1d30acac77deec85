//! Wires the layers into a running instance, and stops it again.

mod archive;
#[cfg(test)]
mod crashes;
mod data_dir;
mod exposure;
mod hosts;
pub mod instance;
mod joining;
mod peer_port;
mod process;
mod reload;
mod rules;
mod stopped;
mod witness;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use self::data_dir::DataDirError;
use self::instance::{Instance, Ports, Storage};
use self::reload::Reloader;
pub use self::stopped::Stopped;
use crate::api::{ClientSession, Gate};
use crate::config::{Config, Source};
use crate::disk::OsDisk;
use crate::doctor::Doctor;
use crate::flow::Reserve;
use crate::log::StoreError;
use crate::metadata::MetadataError;
use crate::router;
use crate::security::{FileError, check_files, tls};
use crate::site::MembershipError;
use crate::types::Address;
use crate::{admin, net};

/// Threads for reads from the disk and other slow work.
const BLOCKING_THREADS: usize = 16;

/// How long such work may go on after a signal. Whatever is cut off then is safe to lose.
const STOP_GRACE: Duration = Duration::from_secs(1);

/// Connections that wait in the kernel to be accepted.
const BACKLOG: u32 = 4096;

#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    #[error(
        "cannot listen on {address}: {cause}; stop what uses it, or choose another with {flag}"
    )]
    Bind { address: Address, flag: &'static str, cause: std::io::Error },
    #[error(transparent)]
    DataDir(#[from] DataDirError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Metadata(#[from] MetadataError),
    #[error(transparent)]
    Membership(#[from] MembershipError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Router(#[from] router::StartError),
    #[error("cannot start: {0}")]
    System(#[from] std::io::Error),
}

/// Serves until SIGTERM or SIGINT, then hands its partitions over and syncs everything.
pub fn run(mut config: Config, source: Source) -> Result<(), ServerError> {
    process::tune_allocator();
    check_files(&config)?;
    config.instance.data_dir = std::path::absolute(&config.instance.data_dir)?;
    let _lock = data_dir::lock(&config.instance.data_dir)?;
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(config.instance.network_threads)
        .max_blocking_threads(BLOCKING_THREADS)
        .enable_all()
        .build()?;
    let served = runtime.block_on(serve(Arc::new(config), Arc::new(source)));
    // Nothing may append once the logs have been synced for the last time.
    runtime.shutdown_timeout(STOP_GRACE);
    served?.as_ref().map(Storage::close).transpose()?;
    tracing::info!("stopped, with everything synced");
    Ok(())
}

/// Gives None if it was stopped before it had started.
async fn serve(config: Arc<Config>, source: Arc<Source>) -> Result<Option<Storage>, ServerError> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let hangups = signal(SignalKind::hangup())?;
    let mut stop =
        async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };
    // Binding comes first, so that a taken port is reported before anything is changed.
    let (mut listeners, mut ports) = (Vec::new(), Ports::default());
    for listener in &config.listeners {
        let socket = bind(&listener.bind, "--listen").await?;
        let address = reached_at(&listener.bind, listener.advertise.as_ref(), &socket)?;
        ports.listeners.insert(listener.name.clone(), address);
        listeners.push((Arc::new(listener.clone()), socket));
    }
    if config.site.has_etcd() {
        let socket = bind(&config.peer.bind, "peer.bind").await?;
        tracing::info!("peers on {}", socket.local_addr()?);
        ports.peer =
            Some((reached_at(&config.peer.bind, config.peer.advertise.as_ref(), &socket)?, socket));
    }
    let sockets = listeners.iter().map(|(_, it)| it).chain(ports.peer.iter().map(|(_, it)| it));
    ports.hosts = hosts::find(sockets.flat_map(TcpListener::local_addr).map(|bound| bound.ip()));
    let admin_port = bind(&config.admin.bind, "--admin or SLUICEGATE_ADMIN").await?;
    let (admin_address, vitals) = (admin_port.local_addr()?, Arc::new(admin::Vitals::default()));
    let files = process::share_out_files();
    let parts = admin::Parts::default();
    tokio::spawn(admin::serve(
        admin::Port {
            socket: admin_port,
            tls: config.admin.tls.as_ref().map(|it| tls::acceptor("admin.tls", it)).transpose()?,
            max_watchers: files.watchers,
            access: admin::Access::new(&config, admin_address),
        },
        admin::install_metrics(),
        vitals.clone(),
        parts.clone(),
    ));

    let reserve = Reserve::new(&config.instance.data_dir, config.flow.min_free_disk)?;
    let mut instance = tokio::select! {
        started = Instance::start(config.clone(), Arc::new(OsDisk), ports, files.segments) => started?,
        () = stop() => return Ok(None),
    };
    parts.site.get_or_init(|| instance.operations());
    tokio::spawn(reserve.keep(instance.storage.logs.clone()).await);
    let flow = vitals.flow.get_or_init(|| instance.services.flow.clone());
    parts.groups.get_or_init(|| instance.services.groups.clone());
    parts.links.get_or_init(|| instance.services.fanouts.clone());
    parts.forwards.get_or_init(|| instance.forwards.clone());
    parts.inspector.get_or_init(|| instance.inspector.clone());
    parts.routers.get_or_init(|| instance.routers.clone());
    let (orders, ordered) = mpsc::channel(1);
    parts.reloading.get_or_init(|| orders);
    let (rules, routers) = (instance.rules.clone(), instance.routers.clone());
    parts.doctor.get_or_init(|| {
        Doctor::new(
            instance.services.metadata.clone(),
            instance.services.partitions.clone(),
            rules.file.subscribe(),
        )
    });
    tokio::spawn(Reloader { source, config: config.clone(), rules, routers }.run(hangups, ordered));
    flow.begin_warmup();
    let budget = &flow.budget;
    for (listener, socket) in listeners {
        tracing::info!("{:?} is listening on {}", listener.name, socket.local_addr()?);
        exposure::warn_of_listener(&listener, socket.local_addr()?);
        let (routers, own) = (instance.routers.clone(), listener.clone());
        let share = files.connections / config.listeners.len();
        let max_connections = Box::new(move || {
            // A redirected connection takes a second descriptor, for its relay.
            let relays =
                routers.of_listener(&own.name).is_some_and(|it| it.config.remote_pool().is_some());
            own.max_connections.min(share / (1 + usize::from(relays)))
        });
        let key = format!("listener {}.tls", listener.name);
        let accepting = net::Listener {
            config: listener.clone(),
            max_connections,
            login_timeout: config.security.login_timeout,
            tls: listener.tls.as_ref().map(|files| tls::acceptor(&key, files)).transpose()?,
            budget: budget.clone(),
        };
        let (services, budget) = (instance.services.clone(), budget.clone());
        let routers = instance.routers.clone();
        tokio::spawn(accepting.serve(socket, move |accepted| {
            let gate =
                routers.of_listener(&listener.name).map(|router| Gate::new(router, budget.clone()));
            ClientSession::new(services.clone(), listener.clone(), accepted).behind(gate)
        }));
    }
    exposure::warn_of_the_rest(&config, admin_address);
    tracing::info!("admin on {admin_address}");
    vitals.is_serving.store(true, Ordering::Release);
    tracing::info!(
        "instance {} is ready, with data in {}",
        config.instance.id,
        config.instance.data_dir.display()
    );

    let ended = tokio::select! {
        () = stop() => Ok(()),
        error = instance.failed() => Err(error),
    };
    if ended.is_ok() {
        vitals.is_serving.store(false, Ordering::Release);
        instance.leave().await;
    }
    // It matters most when the instance stops because etcd has lost its data.
    instance.archivist.save().await;
    ended.map(|()| Some(instance.storage.clone()))
}

fn reached_at(
    bind: &Address,
    advertise: Option<&Address>,
    socket: &TcpListener,
) -> std::io::Result<Address> {
    let bound = Address { host: bind.host.clone(), port: socket.local_addr()?.port() };
    Ok(advertise.cloned().unwrap_or(bound))
}

async fn bind(address: &Address, flag: &'static str) -> Result<TcpListener, ServerError> {
    let bound = async {
        let mut resolved = tokio::net::lookup_host((address.host.as_str(), address.port)).await?;
        let first = resolved.next().ok_or(std::io::ErrorKind::AddrNotAvailable)?;
        let socket = if first.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        socket.set_reuseaddr(true)?;
        socket.bind(first)?;
        socket.listen(BACKLOG)
    };
    bound.await.map_err(|cause| ServerError::Bind { address: address.clone(), flag, cause })
}
