//! The texts that input comes from, and the line of each field in them.

use std::{
    fs,
    hash::BuildHasher,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
};

use rustc_hash::{FxBuildHasher, FxHashMap};
use serde_saphyr::granit_parser::{Event, Parser};

use super::error::{Fault, InputError};
use crate::model::{Origin, limits};

/// Lines are looked up by parsing again, which for a larger text is worth it for an error alone.
const QUICKLY_INDEXED_BYTES: usize = 4 << 20;

pub struct Source {
    pub id: u32,
    pub name: String,
    pub text: String,
    /// For a text that stands inside another file.
    pub lines_before: usize,
    pub path: Option<PathBuf>,
    lines: OnceLock<FxHashMap<u64, u32>>,
}

impl Source {
    pub fn place(&self, line: usize) -> String {
        format!("{}:{}", self.name, line + self.lines_before)
    }

    /// Paths that it names are relative to this.
    pub fn folder(&self) -> &Path {
        self.path.as_deref().and_then(Path::parent).unwrap_or(Path::new(""))
    }

    /// The line of the field, or of the nearest one around it that is written.
    pub fn line(&self, origin: Origin, path: &str) -> usize {
        let lines = self.lines.get_or_init(|| index_lines(&self.text));
        let mut path = format!("{}.{path}", origin.item.map(|item| format!(".items[{item}]")).unwrap_or_default());
        loop {
            match (lines.get(&FxBuildHasher.hash_one((origin.document, &path))), path.rfind(['.', '['])) {
                (Some(line), _) => return *line as usize,
                (None, Some(last)) => path.truncate(last),
                (None, None) => return 1,
            }
        }
    }
}

enum Level {
    Key,
    Value,
    Item(usize),
}

fn index_lines(text: &str) -> FxHashMap<u64, u32> {
    let (mut lines, mut path, mut document) = (FxHashMap::default(), String::new(), 0_u32);
    let mut levels: Vec<(Level, usize)> = Vec::new();
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let (opens, key) = match &event {
            Event::MappingStart { .. } => (Some(Level::Key), ""),
            Event::SequenceStart { .. } => (Some(Level::Item(0)), ""),
            Event::Scalar { value, .. } => (None, value.as_ref()),
            Event::Alias { .. } => (None, ""),
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                levels.pop();
                document += u32::from(levels.is_empty());
                continue;
            }
            _ => continue,
        };
        let begins_field = match levels.last_mut() {
            Some((level @ Level::Value, _)) => {
                *level = Level::Key;
                false
            }
            Some((level @ Level::Key, length)) => {
                path.replace_range(*length.., &format!(".{key}"));
                *level = Level::Value;
                true
            }
            Some((Level::Item(index), length)) => {
                path.replace_range(*length.., &format!("[{index}]"));
                *index += 1;
                true
            }
            None => {
                path.clear();
                true
            }
        };
        if begins_field {
            lines.insert(FxBuildHasher.hash_one((document, &path)), span.start.line() as u32);
        }
        document += u32::from(levels.is_empty() && opens.is_none());
        levels.extend(opens.map(|level| (level, path.len())));
    }
    lines
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Every text read so far. Settings can name further files, so it grows behind a lock.
#[derive(Default)]
pub struct Sources(Mutex<Vec<Arc<Source>>>);

impl Sources {
    fn all(&self) -> MutexGuard<'_, Vec<Arc<Source>>> {
        lock(&self.0)
    }

    pub fn add(&self, name: String, text: String, lines_before: usize, path: Option<PathBuf>) -> Arc<Source> {
        let mut all = self.all();
        let source = Arc::new(Source { id: all.len() as u32, name, text, lines_before, path, lines: OnceLock::new() });
        all.push(source.clone());
        source
    }

    /// `-` is standard input.
    pub fn read(&self, path: &Path) -> Result<Arc<Source>, InputError> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "standard input".into() } else { path.display().to_string() };
        let text = if is_stdin {
            decode(io::stdin(), 0)
        } else {
            fs::File::open(path).and_then(|file| decode(&file, file.metadata()?.len()))
        };
        let text = text.map_err(|error| InputError::at(&name, format!("cannot read it: {error}")))?;
        Ok(self.add(name, text, 0, (!is_stdin).then(|| path.to_owned())))
    }

    pub fn get(&self, origin: Origin) -> Arc<Source> {
        self.all()[origin.source as usize].clone()
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.all().iter().filter_map(|source| source.path.clone()).collect()
    }

    pub fn error(&self, origin: Origin, fault: &Fault) -> InputError {
        let source = self.get(origin);
        InputError::at(source.place(source.line(origin, &fault.path)), fault.to_string())
    }

    /// `file:line`, or the file alone if it is very large.
    pub fn locate(&self, origin: Origin, path: &str) -> String {
        let source = self.get(origin);
        if source.text.len() > QUICKLY_INDEXED_BYTES {
            source.name.clone()
        } else {
            source.place(source.line(origin, path))
        }
    }
}

fn decode(bytes: impl Read, size: u64) -> io::Result<String> {
    let too_large = || io::Error::other(format!("it is larger than the limit of {} MiB", limits::INPUT_BYTES >> 20));
    if size > limits::INPUT_BYTES {
        return Err(too_large());
    }
    let mut text = String::with_capacity(size as usize);
    let mut builder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    builder.strip_bom(true).build(bytes).take(limits::INPUT_BYTES).read_to_string(&mut text)?;
    if text.len() as u64 == limits::INPUT_BYTES { Err(too_large()) } else { Ok(text) }
}

/// The file itself, or the YAML and JSON files of a folder, by name. Like kubectl, it leaves out subfolders.
pub fn files_in(path: &Path) -> Result<Vec<PathBuf>, InputError> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let refuse = |cause: String| InputError::at(path.display().to_string(), cause);
    let entries =
        fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>());
    let mut files = entries.map_err(|error| refuse(format!("cannot read it: {error}")))?;
    let is_manifest =
        |extension: &std::ffi::OsStr| ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known));
    files.retain(|file| file.is_file() && file.extension().is_some_and(is_manifest));
    files.sort();
    if files.is_empty() {
        Err(refuse("the folder has no .yaml, .yml or .json file; name its subfolders to read those".into()))
    } else {
        Ok(files)
    }
}
