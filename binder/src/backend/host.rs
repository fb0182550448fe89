//! A back end that has been reached: where its files are, and what it allows.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use ecost_os::atomic::replace;
use ecost_units::{Error, Result};

use super::link::Dialer;
use super::staging;
use crate::agent::Role;
use crate::agent::files::{Call, Store};
use crate::agent::package::{BUILT, Build};
use crate::agent::slurm::Cluster;
use crate::agent::slurm::site::{Limits, Node, Site, of_partition};
use crate::attempt::json_line;
use crate::spool::Place;
use crate::stamp::{Stamp, digest};
use crate::supervisor::folder::make_parent;
use crate::work::{Backend, Package, Ssh};

/// The controller's side of every connection.
pub(crate) struct Home {
    pub place: Place,
    /// What sets this workflow's remote folders and job names apart.
    pub run: String,
    /// How many folders above the workflow's its paths reach.
    pub levels: usize,
    pub patience: Duration,
    pub program: PathBuf,
    hash: OnceCell<String>,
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
        Ok(Self { place, run, levels, patience, program, hash: OnceCell::new() })
    }

    fn program_hash(&self) -> &str {
        let hash = || Stamp::of(&self.program, None).map(|stamp| stamp.hash[..16].to_owned());
        self.hash.get_or_init(|| hash().unwrap_or_default())
    }

    /// Where jobs find ecost: in the workflow's folder, which the nodes must see anyway.
    pub(crate) fn job_program(&self) -> PathBuf {
        self.place.root.join(format!(".ecost/bin/ecost-{}", self.program_hash()))
    }

    fn install_job_program(&self) -> Result<()> {
        let copy = self.job_program();
        let link = |draft: &Path| {
            fs::hard_link(&self.program, draft)
                .or_else(|_| fs::copy(&self.program, draft).map(drop))
        };
        let install = || make_parent(&copy).and_then(|()| replace(&copy, link));
        if !copy.exists() {
            install().map_err(|error| Error::io("write", &copy, &error))?;
        }
        Ok(())
    }
}

#[derive(Clone)]
pub(crate) struct Host {
    pub backend: Backend,
    pub dialer: Dialer,
    pub place: Place,
    /// Whether it works in the workflow's own folder, so that nothing is staged.
    pub shared: bool,
    pub cluster: Option<Cluster>,
    /// The ecost that runs there.
    pub program: PathBuf,
    /// Where its builds are kept.
    builds: PathBuf,
}

impl Host {
    /// A back end as if it were on this host, without touching anything.
    pub(crate) fn at_home(home: &Home, backend: &Backend) -> Self {
        let own = vec![home.program.to_string_lossy().into_owned(), "supervise".to_owned()];
        let program =
            if backend.slurm.is_some() { home.job_program() } else { home.program.clone() };
        let cluster = |slurm| Cluster {
            place: home.place.clone(),
            slurm,
            program: program.clone(),
            run: home.run.clone(),
            ..Cluster::default()
        };
        Self {
            backend: backend.clone(),
            dialer: Dialer::new(own, home.patience),
            place: home.place.clone(),
            shared: true,
            cluster: backend.slurm.clone().map(cluster),
            builds: home.place.root.join(".ecost/builds"),
            program,
        }
    }

    pub(crate) fn open(home: &Home, backend: &Backend) -> Result<Self> {
        let mut host = Self::at_home(home, backend);
        if let Some((ssh, mut store)) = backend.ssh.as_ref().zip(host.log_in(home)?) {
            host.settle_in(home, ssh, &mut store).map_err(|error| {
                Error::new(
                    format!("cannot work on `{}`: {error}", ssh.host),
                    "check the resource's `workdir` and `shared`",
                )
            })?;
        }
        match &mut host.cluster {
            Some(cluster) if backend.ssh.is_some() => {
                (cluster.place, cluster.program) = (host.place.clone(), host.program.clone())
            }
            Some(_) => home.install_job_program()?,
            None => {}
        }
        Ok(host)
    }

    /// Reaches the host if it is remote, and gives its files.
    pub(crate) fn log_in(&mut self, home: &Home) -> Result<Option<Store>> {
        let Some(ssh) = &self.backend.ssh else { return Ok(None) };
        let (dialer, link, program) =
            ssh.reach(&home.program, home.program_hash(), home.patience)?;
        (self.dialer, self.program) = (dialer.clone(), program.into());
        Ok(Some(Store::remote(dialer, Some(link))))
    }

    /// Asks Slurm what it allows.
    pub(crate) fn learn_limits(&mut self) -> Result<()> {
        self.nodes().and_then(|nodes| self.learn_from(&nodes))
    }

    /// The same for a dry run, which goes on without Slurm. Gives the reason if it has to.
    pub(crate) fn learn_limits_if_able(&mut self) -> Result<Option<Error>> {
        if self.backend.ssh.is_some() {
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
        let mut site = Site { store: &mut store, slurm: &cluster.slurm };
        let nodes = site.nodes(true)?;
        cluster.config = site.config();
        Ok(nodes)
    }

    fn learn_from(&mut self, nodes: &[Node]) -> Result<()> {
        if let Some(cluster) = &mut self.cluster {
            cluster.limits = Limits::of(&of_partition(nodes, cluster.slurm.partition.as_deref())?);
        }
        Ok(())
    }

    fn settle_in(&mut self, home: &Home, ssh: &Ssh, store: &mut Store) -> io::Result<()> {
        let base: PathBuf = store.call(Call::MakeFolder(ssh.base().into()))?;
        self.program = base.join("bin").join(self.program.file_name().unwrap_or_default());
        // The token is new in each session, so a mere copy of the folder does not pass.
        let token = home.place.spool.join("token");
        let expected = ssh.shared.unwrap_or(ssh.workdir.is_none());
        self.shared = expected
            && store
                .read(&token, 0)
                .ok()
                .flatten()
                .is_some_and(|seen| fs::read(&token).is_ok_and(|own| own == seen));
        if ssh.shared == Some(true) && !self.shared {
            return Err(io::Error::other(format!(
                "it is said to be shared, but does not see {}",
                home.place.root.display()
            )));
        }
        if !self.shared {
            let top = base.join(format!("work/{}-{}", home.run, &digest(&self.backend)[..8]));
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
        if self.backend.ssh.is_some() {
            Store::remote(self.dialer.clone(), None)
        } else {
            Store::local()
        }
    }

    pub(crate) fn role(&self) -> Role {
        self.cluster.clone().map_or_else(|| Role::Direct(self.place.clone()), Role::Slurm)
    }

    /// A command that runs ecost with `arguments` where tasks run: in a short job, on a cluster.
    pub(crate) fn on_node(&self, flags: &[String], arguments: &[&str]) -> Vec<String> {
        let mut command = Vec::new();
        if let Some(cluster) = &self.cluster {
            let minutes =
                (cluster.limits.seconds.unwrap_or(f64::MAX) / 60.0).clamp(1.0, 30.0).floor();
            command.extend(
                ["srun", "--quiet", "--nodes=1", "--ntasks=1", "--job-name=ecost"]
                    .map(String::from),
            );
            command
                .extend(cluster.slurm.partition.iter().map(|name| format!("--partition={name}")));
            command.push(format!("--time={minutes}"));
            command.extend(cluster.slurm.args.iter().chain(flags).cloned());
        }
        command.push(self.program.to_string_lossy().into_owned());
        command.into_iter().chain(arguments.iter().map(|word| (*word).to_owned())).collect()
    }

    /// Looks up a package's libraries and builds it, unless that is cached. Gives the build's folder.
    pub(crate) fn bind(&self, home: &Place, package: &Package) -> Result<PathBuf, String> {
        let mut store = self.store();
        if !self.shared {
            staging::push(home, self, &mut store, &package.source)
                .map_err(|error| error.to_string())?;
        }
        let build = Build {
            package: package.clone(),
            root: self.place.root.clone(),
            cache: self.builds.clone(),
        };
        let ran = store
            .run(&self.on_node(&[], &["supervise"]), &json_line(&Role::Build(build)))
            .map_err(|error| error.to_string())?;
        match ran.stdout.lines().find_map(|line| line.strip_prefix(BUILT)) {
            Some(name) if ran.succeeded => Ok(self.builds.join(name)),
            _ => Err(ran.stderr.trim().trim_start_matches("error: ").to_owned()),
        }
    }
}
