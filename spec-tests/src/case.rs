//! One case, unpacked into a temporary folder and prepared as its description asks.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use flate2::read::GzDecoder;
use serde_json::Value;
use tempfile::TempDir;

use crate::Result;

const INFO: &str = "test_case_info.json";

pub struct Case {
    pub name: String,
    pub root: PathBuf,
    /// The paths of the fields that hold variants as JSON text.
    pub json_columns: Vec<String>,
    _copy: TempDir,
}

impl Case {
    /// The name of the case at `path`, if there is one.
    pub fn name_of(path: &Path) -> Option<&str> {
        let name = path.file_name()?.to_str()?;
        name.strip_suffix(".tar.gz").or(path.join(INFO).is_file().then_some(name))
    }

    pub fn open(path: &Path, name: &str) -> Result<Self> {
        let copy = tempfile::tempdir()?;
        let mut root = copy.path().to_owned();
        if path.is_dir() {
            copy_folder(path, &root)?;
        } else {
            tar::Archive::new(GzDecoder::new(File::open(path)?)).unpack(&root)?;
            let mut folders = entries(&root)?.into_iter().chain([root]);
            root = folders.find(|folder| folder.join(INFO).is_file()).ok_or("it holds no case")?;
        }
        let info = read_json(&root.join(INFO))?;
        if let Some(placeholder) = info["relocate"].as_str() {
            let here = root.to_str().ok_or("the temporary folder's name is not UTF-8")?;
            for log_file in entries(&root.join("delta/_delta_log"))? {
                if log_file.extension().is_some_and(|extension| extension == "json") {
                    fs::write(
                        &log_file,
                        fs::read_to_string(&log_file)?.replace(placeholder, here),
                    )?;
                }
            }
        }
        for (file, time) in info["file_times"].as_object().into_iter().flatten() {
            let time = UNIX_EPOCH + Duration::from_millis(time.as_u64().ok_or("a bad file time")?);
            File::options().write(true).open(root.join("delta").join(file))?.set_modified(time)?;
        }
        let json_columns = strings(&info["json_columns"]).unwrap_or_default();
        Ok(Self { name: name.to_owned(), root, json_columns, _copy: copy })
    }
}

/// What a folder holds, by name.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing = fs::read_dir(folder).map_err(|cause| format!("{}: {cause}", folder.display()))?;
    let mut paths = listing.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

pub fn read_json(path: &Path) -> Result<Value> {
    Ok(serde_json::from_slice(&fs::read(path)?)?)
}

pub fn strings(list: &Value) -> Option<Vec<String>> {
    list.as_array()?.iter().map(|item| item.as_str().map(str::to_owned)).collect()
}

fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for path in entries(from)? {
        let target = to.join(path.strip_prefix(from)?);
        match path.is_dir() {
            true => copy_folder(&path, &target)?,
            false => fs::write(target, fs::read(path)?)?,
        }
    }
    Ok(())
}
