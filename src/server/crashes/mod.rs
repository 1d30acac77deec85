//! Crashes a whole instance under load, on a disk that drops and tears what was not synced.
//!
//! The seed fixes the load, the moment of each crash and the fate of each unsynced sector; the
//! threads' timing is the machine's. `CRASH_SEEDS=200..5000` runs others.

mod clients;
mod transactions;
mod wire;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tokio::net::TcpListener;

use self::clients::Clients;
use self::transactions::Dealer;
use self::wire::Interrupted;
use super::instance::Instance;
use crate::api::ClientSession;
use crate::config::Config;
use crate::disk::sim::SimDisk;
use crate::net;

const CONFIG: &str = r#"
    instance.data_dir = "/data"
    storage.cleanup_interval = "5ms"
"#;

const CRASHES_PER_SEED: usize = 3;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("CRASH_SEEDS") else { return 0..200 };
    let (first, end) = text.split_once("..").expect("CRASH_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn no_crash_loses_or_repeats_an_acknowledged_record_or_commit() {
    let (mut acknowledged, mut in_doubt) = (0, 0);
    for seed in seeds() {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let mut disk = SimDisk::with_dir("/data".as_ref());
        let mut clients = Clients::new(&mut rng);
        for _ in 0..CRASHES_PER_SEED {
            disk = crash(&disk, CONFIG, &mut rng, async |server| {
                clients.verify(server).await?;
                clients.work(server).await
            });
            in_doubt += clients.in_doubt();
        }
        live(&disk, CONFIG, async |server| clients.verify(server).await);
        acknowledged += clients.acknowledged();
    }
    println!("{acknowledged} writes were acknowledged, and {in_doubt} cut off by a crash");
    assert!(acknowledged > seeds().count() && in_doubt > 0, "the crashes met no load");
}

/// Each start is a failover of both coordinators: new epochs, and machines loaded from their logs.
#[test]
fn no_crash_parts_a_transactions_offsets_from_its_records() {
    let unhurried = format!("{CONFIG}storage.sync = 'interval'\nstorage.sync_interval = '1h'");
    let (mut committed, mut in_doubt) = (0, 0);
    for seed in seeds().step_by(3) {
        println!("seed {seed}");
        let (mut rng, config) = (Rng::with_seed(seed), [CONFIG, &unhurried][seed as usize % 2]);
        let mut disk = SimDisk::with_dir("/data".as_ref());
        let mut dealer = Dealer::new(rng.fork());
        for _ in 0..CRASHES_PER_SEED {
            disk = crash(&disk, config, &mut rng, async |server| dealer.work(server).await);
            in_doubt += usize::from(dealer.in_doubt.is_some());
        }
        live(&disk, config, async |server| dealer.verify(server).await.map(drop));
        committed += dealer.committed.len();
    }
    println!("{committed} transactions were committed, and {in_doubt} commits cut off by a crash");
    assert!(committed > 0 && in_doubt > 0, "the crashes met no load");
}

/// Runs `load` until a crash, and gives what that leaves on the disk.
fn crash(
    disk: &SimDisk,
    config: &str,
    rng: &mut Rng,
    load: impl AsyncFnOnce(u16) -> Result<(), Interrupted>,
) -> SimDisk {
    // Starting takes some dozens of changes, so one crash in five falls into recovery.
    disk.cut_power_after(if rng.u8(..5) == 0 { rng.u64(1..80) } else { rng.u64(80..600) });
    live(disk, config, load);
    // A process that is killed leaves unsynced data behind, for a later power cut to take.
    if rng.u8(..4) == 0 { disk.after_kill() } else { disk.after_power_cut(rng) }
}

/// Starts an instance and runs `load` against it, until that ends or the power goes.
fn live(disk: &SimDisk, config: &str, load: impl AsyncFnOnce(u16) -> Result<(), Interrupted>) {
    let config = Arc::new(Config::parse(config).unwrap());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let mut store = None;
    let serve = async {
        let instance =
            Instance::start(config.clone(), Arc::new(disk.clone()), Default::default(), 4).await?;
        store = Some(instance.storage.clone());
        let socket = TcpListener::bind("127.0.0.1:0").await?;
        let port = socket.local_addr()?.port();
        let (services, listener) =
            (instance.services.clone(), Arc::new(config.listeners[0].clone()));
        let accepting = net::Listener {
            config: listener.clone(),
            max_connections: Box::new(|| 100),
            login_timeout: config.security.login_timeout,
            tls: None,
            budget: net::Budget::new(1 << 24, 1),
        };
        let session = move |it| ClientSession::new(services.clone(), listener.clone(), it);
        tokio::spawn(accepting.serve(socket, session));
        load(port).await
    };
    let power_cut = async {
        while !disk.is_off() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(())
    };
    let ended = runtime.block_on(async {
        tokio::select! { ended = serve => ended, ended = power_cut => ended }
    });
    if let Err(Interrupted(why)) = ended {
        assert!(disk.is_off(), "with the power on: {why}");
    }
    // With the power off this writes nothing, and only ends the threads that would go on trying.
    disk.cut_power_after(0);
    assert!(store.is_none_or(|store| store.close().is_err()));
    // A start that was cut short has given no store to close, and may be waiting for its journal.
    runtime.shutdown_background();
}
