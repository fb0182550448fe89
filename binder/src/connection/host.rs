//! An endpoint that has been reached: where its files are, and what it allows.

use std::cell::OnceCell;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ecost_units::{Error, Result};

use super::binaries::{Binaries, Binary};
use super::staging::{End, copy_file};
use crate::agent::Role;
use crate::batch::limits::{Limits, Node, of_partition};
use crate::batch::{BatchQueue, Cluster, ShortJob};
use crate::spool::Place;
use crate::stamp::digest;
use crate::transport::Remote;
use crate::transport::files::{Call, Store};
use crate::transport::link::Dialer;
use crate::work::Endpoint;

/// The controller's side of every connection.
pub(crate) struct Home {
    pub place: Place,
    /// What sets this workflow's remote folders and job names apart.
    pub run: String,
    /// How many folders above the workflow's its paths reach.
    pub levels: usize,
    pub patience: Duration,
    pub program: PathBuf,
    binaries: OnceCell<Binaries>,
}

impl Home {
    pub(crate) fn new(
        place: Place,
        run: String,
        levels: usize,
        patience: Duration,
    ) -> Result<Self> {
        let program = std::env::current_exe()
            .map_err(|error| Error::io("find", Path::new("the ecost program"), &error))?;
        Ok(Self { place, run, levels, patience, program, binaries: OnceCell::new() })
    }

    fn binaries(&self) -> &Binaries {
        self.binaries.get_or_init(|| Binaries::beside(&self.program))
    }

    /// Where jobs find ecost: in the workflow's folder, which the nodes must see anyway.
    fn job_programs(&self) -> PathBuf {
        self.place.root.join(".ecost/bin")
    }
}

#[derive(Clone)]
pub(crate) struct Host {
    pub endpoint: Endpoint,
    pub dialer: Dialer,
    pub place: Place,
    /// Whether it works in the workflow's own folder, so that nothing is staged.
    pub shared: bool,
    pub cluster: Option<Cluster>,
    /// The ecost that runs there.
    pub program: PathBuf,
    /// Where its builds are kept.
    pub builds: PathBuf,
}

impl Host {
    /// An endpoint as if it were on this host, without touching anything.
    pub(crate) fn unconnected(home: &Home, endpoint: &Endpoint) -> Self {
        let cluster = |queue| Cluster {
            place: home.place.clone(),
            queue,
            program: home.binaries().launcher_in(&home.job_programs()),
            run: home.run.clone(),
            ..Cluster::default()
        };
        let agent = vec![home.program.display().to_string(), "supervise".to_owned()];
        Self {
            endpoint: endpoint.clone(),
            dialer: Dialer::new(agent, home.patience),
            place: home.place.clone(),
            shared: true,
            cluster: endpoint.queue.clone().map(cluster),
            builds: home.place.root.join(".ecost/builds"),
            program: home.program.clone(),
        }
    }

    pub(crate) fn open(home: &Home, endpoint: &Endpoint) -> Result<Self> {
        let mut host = Self::unconnected(home, endpoint);
        let mut store = host.log_in(home)?;
        if let Some(remote) = endpoint.access.transport().map(|transport| transport.remote()) {
            host.prepare_workdir(home, &remote, &mut store).map_err(|error| {
                Error::new(
                    format!("cannot work on `{}`: {error}", remote.host),
                    "check the resource's `workdir` and `shared`",
                )
            })?;
        }
        // Where nothing can be written or run, jobs use the ecost that runs there now.
        if let Some(Ok(launcher)) =
            host.cluster.as_ref().map(|_| host.install_launcher(home, &mut store))
        {
            host.program = launcher;
        }
        if let Some(cluster) = &mut host.cluster {
            (cluster.place, cluster.program) = (host.place.clone(), host.program.clone());
        }
        Ok(host)
    }

    /// Reaches the host, and gives its files.
    pub(crate) fn log_in(&mut self, home: &Home) -> Result<Store> {
        if self.endpoint.access.is_rented() {
            return Err(Error::new("it has no instance", "run the workflow again"));
        }
        let Some(transport) = self.endpoint.access.transport() else { return Ok(Store::local()) };
        let link;
        (self.dialer, link) = transport.connect(home.binaries(), home.patience)?;
        let mut store = Store::remote(self.dialer.clone(), Some(link));
        self.program = store.call(Call::Program).map_err(|error| {
            let host = transport.remote().host;
            Error::new(format!("cannot reach `{host}`: {error}"), "check the connection")
        })?;
        Ok(store)
    }

    /// Puts every build where the nodes of its cluster find it, and gives the script that picks one.
    fn install_launcher(&self, home: &Home, store: &mut Store) -> io::Result<PathBuf> {
        let transport = self.endpoint.access.transport();
        let folder = transport
            .map_or_else(|| home.job_programs(), |it| Path::new(it.remote().base()).join("bin"));
        let folder: PathBuf = store.call(Call::MakeFolder(folder))?;
        let binaries = home.binaries();
        for Binary { path, name, .. } in binaries.all() {
            let copy = folder.join(name);
            // On this host a link saves the space.
            let is_linked =
                transport.is_none() && (copy.exists() || fs::hard_link(path, &copy).is_ok());
            if !is_linked {
                copy_file(End(&mut Store::local(), path), End(store, &copy), 0o755)?;
            }
        }
        let launcher = binaries.launcher_in(&folder);
        let mut script = tempfile::NamedTempFile::new_in(&home.place.spool)?;
        script.write_all(binaries.launcher(&folder).as_bytes())?;
        copy_file(End(&mut Store::local(), script.path()), End(store, &launcher), 0o755)?;
        let ran = store.run(&[&*launcher.to_string_lossy(), "--version"], &[])?;
        if ran.succeeded { Ok(launcher) } else { Err(io::Error::other(ran.stderr)) }
    }

    /// Asks the batch system what it allows.
    pub(crate) fn learn_limits(&mut self) -> Result<()> {
        self.nodes().and_then(|nodes| self.learn_from(&nodes))
    }

    /// The same for a dry run, which goes on without an answer. Gives the reason if it has to.
    pub(crate) fn learn_limits_if_able(&mut self) -> Result<Option<Error>> {
        if self.endpoint.access.is_remote() {
            return Ok(None);
        }
        match self.nodes() {
            Ok(nodes) => self.learn_from(&nodes).map(|()| None),
            Err(error) => Ok(Some(error)),
        }
    }

    /// The nodes of all its partitions, if it is a cluster. It notes the cluster's configuration too.
    pub(crate) fn nodes(&mut self) -> Result<Vec<Node>> {
        let mut store = self.store();
        let Some(cluster) = &mut self.cluster else { return Ok(Vec::new()) };
        let (system, mut run) = (cluster.system(), |words: &[&str]| store.run(words, &[]));
        let nodes = system.nodes(&cluster.queue, &mut run, true)?;
        cluster.config = system.config(&cluster.queue, &mut run);
        Ok(nodes)
    }

    fn learn_from(&mut self, nodes: &[Node]) -> Result<()> {
        if let Some(cluster) = &mut self.cluster {
            cluster.limits = Limits::of(&of_partition(nodes, cluster.queue.partition.as_deref())?);
        }
        Ok(())
    }

    fn prepare_workdir(
        &mut self,
        home: &Home,
        remote: &Remote<'_>,
        store: &mut Store,
    ) -> io::Result<()> {
        // The token is new in each session, so a mere copy of the folder does not pass.
        let token = home.place.spool.join("token");
        let expected = remote.shared.unwrap_or(remote.workdir.is_none());
        let is_own = |seen| fs::read(&token).is_ok_and(|own| Some(own) == seen);
        self.shared = expected && store.read(&token, 0).is_ok_and(is_own);
        if remote.shared == Some(true) && !self.shared {
            return Err(io::Error::other(format!(
                "it is said to be shared, but does not see {}",
                home.place.root.display()
            )));
        }
        if !self.shared {
            let base: PathBuf = store.call(Call::MakeFolder(remote.base().into()))?;
            let top = base.join(format!("work/{}-{}", home.run, &digest(&self.endpoint)[..8]));
            store.call::<()>(Call::MakePrivate(top.clone()))?;
            let above =
                home.place.root.strip_prefix(home.place.top(home.levels)).unwrap_or(Path::new(""));
            let root = store.call(Call::MakeFolder(top.join("files").join(above)))?;
            self.place = Place { root, spool: top.join("state") };
            self.builds = base.join("builds");
        }
        Ok(())
    }

    /// Its files, through a connection of their own if it is remote.
    pub(crate) fn store(&self) -> Store {
        let is_remote = self.endpoint.access.is_remote();
        if is_remote { Store::remote(self.dialer.clone(), None) } else { Store::local() }
    }

    pub(crate) fn role(&self) -> Role {
        self.cluster.clone().map_or_else(|| Role::Direct(self.place.clone()), Role::Batch)
    }

    /// A command that runs ecost with `arguments` there, in a short job if there is a queue.
    pub(crate) fn command(
        &self,
        job: Option<(&BatchQueue, ShortJob)>,
        arguments: &[&str],
    ) -> Vec<String> {
        let program = self.program.to_string_lossy().into_owned();
        let launcher = job.map(|(queue, job)| queue.launcher(job, &program)).unwrap_or_default();
        launcher
            .into_iter()
            .chain([program])
            .chain(arguments.iter().map(|word| (*word).to_owned()))
            .collect()
    }
}
