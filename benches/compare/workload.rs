//! Reads `workloads.txt`, whose own header describes its format.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::str::FromStr;

use sha1::{Digest, Sha1};

use crate::cores::Cores;
use crate::load::{Audience, Template, Traffic, parse_count};

/// From the root of the project, where cargo runs benchmarks.
pub const FILE: &str = "benches/compare/workloads.txt";

#[derive(Clone)]
pub struct Workload {
    pub name: String,
    pub title: String,
    pub measure: Measure,
    pub goal: Option<f64>,
    pub stage: Stage,
    pub scripts: Vec<String>,
    /// Baton on this workload takes the peers' place.
    pub baseline: Option<Box<Workload>>,
    pub shows_limit: bool,
    /// Where it is published.
    pub table: String,
    /// Its label in the chart, if it is there.
    pub headline: Option<String>,
}

impl Workload {
    pub fn is_rate(&self) -> bool {
        matches!(self.measure, Measure::Rate(_) | Measure::Tool(_))
    }

    pub fn is_pipelined(&self) -> bool {
        match &self.measure {
            Measure::Rate(traffic) => traffic.depth > 1,
            Measure::Tool(args) => args.iter().any(|arg| arg == "-P"),
            _ => false,
        }
    }
}

#[derive(Clone)]
pub enum Measure {
    Rate(Traffic),
    /// The rate that redis-benchmark reports, given these arguments.
    Tool(Vec<String>),
    /// Resident bytes for each run of the template, averaged over these numbers of runs.
    Memory(Template, Vec<u64>),
    /// The share of a core used with this many silent connections.
    Idle(usize),
    /// A bystander's longest wait during the event.
    Pause(Event),
    Time(Event),
    /// The most memory that the event adds.
    Swell(Event),
    /// The share of reads that miss, in a cache of this many resident bytes.
    Misses(Fill, usize),
    /// The time for a new replica to have all the data.
    Sync,
    /// How long after the last of these writes the replica has it.
    Lag(Fill),
    /// The most resident memory under lasting traffic, as a share of `maxmemory`.
    Churn(Traffic),
    /// The time to start from a snapshot.
    Load,
}

#[derive(Clone)]
pub struct Event {
    pub cause: Fill,
    /// The line of `INFO` that shows it is over.
    pub until: Option<String>,
    /// What other clients do meanwhile.
    pub background: Option<Traffic>,
}

/// A template and how many times to run it.
#[derive(Clone, PartialEq)]
pub struct Fill {
    pub template: Template,
    pub count: u64,
}

/// Which servers run, and what they hold at the start.
#[derive(Clone, PartialEq)]
pub struct Stage {
    pub cores: Cores,
    pub transport: Transport,
    pub io_threads: bool,
    pub cluster: bool,
    /// Each server has so many replicas of its own kind, on the cores of the load.
    pub replicas: usize,
    pub args: Vec<String>,
    pub baton_args: Vec<String>,
    pub data: Vec<Fill>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    Tcp,
    Unix,
    Tls,
}

pub fn read(path: &Path) -> Result<Vec<Workload>, String> {
    let text = fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))?;
    let mut file = File::default();
    for (line, number) in text
        .trim_start_matches('\u{feff}')
        .lines()
        .map(str::trim)
        .zip(1..)
    {
        if !line.is_empty() && !line.starts_with('#') {
            file.add(line)
                .map_err(|cause| format!("{}:{number}: {cause}", path.display()))?;
        }
    }
    Ok(file.workloads)
}

#[derive(Default)]
struct File {
    datasets: HashMap<String, Vec<Fill>>,
    /// Each script's placeholder and source.
    scripts: Vec<(String, String)>,
    workloads: Vec<Workload>,
    table: String,
}

impl File {
    fn add(&mut self, line: &str) -> Result<(), String> {
        let mut columns = line.split('|').map(str::trim);
        let mut column = || columns.next().unwrap_or_default();
        let (head, settings, commands, others) = (column(), column(), column(), column());
        let (kind, name) = head
            .split_once(char::is_whitespace)
            .ok_or("expected KIND NAME")?;
        let name = name.trim();
        let title = format!("{name}  [{settings}]  {commands}");
        let mut settings = Settings::parse(settings);
        let (expanded, scripts) = self.expand_scripts(commands);
        let template = || Template::parse(&expanded);
        let measure = match kind {
            "table" => {
                self.table = name.into();
                return settings.finish();
            }
            "chart" => {
                self.find(name)?.headline = Some(commands.into());
                return settings.finish();
            }
            "script" => {
                self.scripts.push((format!("<{name}>"), commands.into()));
                return settings.finish();
            }
            "data" => {
                let fill = settings.fill(template()?)?;
                self.datasets.entry(name.into()).or_default().push(fill);
                return settings.finish();
            }
            "rate" => Measure::Rate(settings.traffic(template()?, others)?),
            "churn" => Measure::Churn(settings.traffic(template()?, others)?),
            "tool" => Measure::Tool(commands.split_whitespace().map(String::from).collect()),
            "memory" => Measure::Memory(template()?, settings.counts()?),
            "idle" => Measure::Idle(settings.connections()?),
            "pause" => Measure::Pause(settings.event(template()?, others)?),
            "time" => Measure::Time(settings.event(template()?, others)?),
            "swell" => Measure::Swell(settings.event(template()?, others)?),
            "misses" => {
                let resident = settings.count("resident")?.ok_or("resident is missing")?;
                Measure::Misses(settings.fill(template()?)?, resident)
            }
            "load" => Measure::Load,
            "sync" => Measure::Sync,
            "lag" => Measure::Lag(settings.fill(template()?)?),
            _ => return Err(format!("unknown kind {kind}")),
        };
        let data = match settings.values.remove("data") {
            Some(name) => self
                .datasets
                .get(name)
                .ok_or(format!("no data named {name}"))?
                .clone(),
            None => Vec::new(),
        };
        let baseline = match settings.values.remove("versus") {
            Some(name) => Some(Box::new(self.find(name)?.clone())),
            None => None,
        };
        if self.find(name).is_ok() {
            return Err(format!("{name} is taken"));
        }
        self.workloads.push(Workload {
            name: name.into(),
            title,
            measure,
            goal: settings.take("goal")?,
            stage: settings.stage(data)?,
            scripts,
            baseline,
            shows_limit: settings.flag("limit"),
            table: self.table.clone(),
            headline: None,
        });
        settings.finish()
    }

    fn find(&mut self, name: &str) -> Result<&mut Workload, String> {
        let found = self.workloads.iter_mut().find(|it| it.name == name);
        found.ok_or(format!("no workload above is named {name}"))
    }

    /// Puts digests in place of the scripts that `commands` names, and returns their sources too.
    fn expand_scripts(&self, commands: &str) -> (String, Vec<String>) {
        let (mut expanded, mut sources) = (commands.to_owned(), Vec::new());
        for (name, source) in self
            .scripts
            .iter()
            .filter(|(name, _)| commands.contains(name))
        {
            let digest: String = Sha1::digest(source)
                .iter()
                .map(|b| format!("{b:02x}"))
                .collect();
            expanded = expanded.replace(name, &digest);
            sources.push(source.clone());
        }
        (expanded, sources)
    }
}

/// A line's second column. Each setting is taken as it is used, so any left over is a mistake.
struct Settings<'a> {
    values: HashMap<&'a str, &'a str>,
    server_args: Vec<String>,
}

impl<'a> Settings<'a> {
    fn parse(column: &'a str) -> Settings<'a> {
        let (ours, servers) = column.split_at(column.find("--").unwrap_or(column.len()));
        let pair = |word: &'a str| word.split_once('=').unwrap_or((word, ""));
        Settings {
            values: ours.split_whitespace().map(pair).collect(),
            server_args: servers.split_whitespace().map(String::from).collect(),
        }
    }

    /// A setting that has no value.
    fn flag(&mut self, name: &str) -> bool {
        self.values.get(name) == Some(&"") && self.values.remove(name).is_some()
    }

    fn take<T: FromStr>(&mut self, name: &str) -> Result<Option<T>, String> {
        let parse = |value: &str| value.parse().map_err(|_| format!("bad {name}: {value}"));
        self.values.remove(name).map(parse).transpose()
    }

    fn count(&mut self, name: &str) -> Result<Option<usize>, String> {
        self.values
            .remove(name)
            .map(|text| Ok(parse_count(text)? as usize))
            .transpose()
    }

    fn connections(&mut self) -> Result<usize, String> {
        Ok(self.count("connections")?.unwrap_or(50))
    }

    fn counts(&mut self) -> Result<Vec<u64>, String> {
        self.values
            .remove("count")
            .ok_or("count is missing")?
            .split(',')
            .map(parse_count)
            .collect()
    }

    fn fill(&mut self, template: Template) -> Result<Fill, String> {
        Ok(Fill {
            template,
            count: self.count("count")?.unwrap_or(1) as u64,
        })
    }

    fn event(&mut self, template: Template, others: &str) -> Result<Event, String> {
        let background = match others {
            "" => None,
            _ => Some(self.traffic(Template::parse(others)?, "")?),
        };
        Ok(Event {
            background,
            cause: self.fill(template)?,
            until: self.take("until")?,
        })
    }

    fn traffic(&mut self, template: Template, command: &str) -> Result<Traffic, String> {
        let audience = match (self.count("subscribers")?, self.count("consumers")?) {
            (None, None) => None,
            (Some(size), None) => Some(Audience::Subscribers(size, Template::parse(command)?)),
            (None, Some(size)) => Some(Audience::Consumers(size, Template::parse(command)?)),
            _ => return Err("choose subscribers or consumers".into()),
        };
        let (connections, depth) = (self.connections()?, self.count("depth")?.unwrap_or(1));
        Ok(Traffic {
            template,
            connections,
            depth,
            audience,
            reconnects: self.flag("reconnect"),
        })
    }

    fn stage(&mut self, data: Vec<Fill>) -> Result<Stage, String> {
        let cores = match self.values.remove("cores") {
            None | Some("1") => Cores::One,
            Some("half") => Cores::Half,
            Some("all") => Cores::All,
            Some(other) => return Err(format!("cores is 1, half or all, not {other}")),
        };
        let transport = match self.values.remove("over") {
            None | Some("tcp") => Transport::Tcp,
            Some("unix") => Transport::Unix,
            Some("tls") => Transport::Tls,
            Some(other) => return Err(format!("over is tcp, unix or tls, not {other}")),
        };
        let mut baton_args = Vec::new();
        for name in ["workers", "io-backend"] {
            if let Some(value) = self.values.remove(name) {
                baton_args.extend([format!("--{name}"), value.into()]);
            }
        }
        Ok(Stage {
            cores,
            transport,
            io_threads: self.flag("io-threads"),
            cluster: self.flag("cluster"),
            replicas: self.count("replicas")?.unwrap_or(0),
            args: self.server_args.clone(),
            baton_args,
            data,
        })
    }

    fn finish(self) -> Result<(), String> {
        self.values
            .keys()
            .next()
            .map_or(Ok(()), |name| Err(format!("{name} does not apply here")))
    }
}
