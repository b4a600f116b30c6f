//! Tells from one look at a folder which of its files cannot have been rotated.
//!
//! In a folder that was restored or copied anew, every file has another inode, as a rotated log has.
//! A look at the whole folder for each of them would take the square of their number.

use std::collections::{HashMap, HashSet};

use deltaic_protocol::Result;
use deltaic_records::InputFile;
use deltaic_storage::Context;

use super::rotation::family_of;

/// The folders that have been looked at since the last listing.
#[derive(Default)]
pub(super) struct Folders(HashMap<String, FolderContents>);

#[derive(Default)]
struct FolderContents {
    ids_by_family: HashMap<String, Vec<String>>,
    inodes: HashSet<u64>,
}

impl Folders {
    /// Whether a file beside `file` is of its family, or has the inode that its name had.
    pub async fn may_have_relatives(
        &mut self,
        file: &InputFile,
        old_inode: Option<u64>,
        context: &Context,
    ) -> Result<bool> {
        let id = file.id();
        let path = id.rsplit_once('/').map_or("", |(path, _)| path);
        if !self.0.contains_key(path) {
            let file = file.clone();
            let folder = context.blocking(move || FolderContents::of(file)).await?;
            self.0.insert(path.to_owned(), folder);
        }
        let folder = &self.0[path];
        let mut family = folder.ids_by_family.get(family_of(&id)).into_iter().flatten();
        let was_renamed = old_inode.is_some_and(|inode| folder.inodes.contains(&inode));
        Ok(was_renamed || family.any(|other| *other != id))
    }
}

impl FolderContents {
    fn of(file: InputFile) -> Result<Self> {
        let mut folder = Self::default();
        for file in file.neighbours()?.into_iter().chain([file]) {
            let id = file.id();
            folder.ids_by_family.entry(family_of(&id).to_owned()).or_default().push(id);
            folder.inodes.extend(file.inode);
        }
        Ok(folder)
    }
}

#[cfg(test)]
mod tests {
    use deltaic_records::Data;

    use super::*;

    #[tokio::test]
    async fn one_look_at_a_folder_answers_for_all_its_files() {
        let dir = tempfile::tempdir().unwrap();
        for name in ["a.csv", "app.log", "app.log.1", "b.csv.gz"] {
            std::fs::write(dir.path().join(name), "id\n1\n").unwrap();
        }
        let context = Context::builder().build();
        let places = Data::file(dir.path().into()).places(&context).await.unwrap().unwrap();
        let files = places[0].files().await.unwrap();
        let file = |key| files.iter().find(|file| file.key() == key).unwrap();

        let mut folders = Folders::default();
        assert!(folders.may_have_relatives(file("app.log.1"), None, &context).await.unwrap());
        // A second look would now fail.
        dir.close().unwrap();
        assert!(folders.may_have_relatives(file("app.log"), None, &context).await.unwrap());
        assert!(!folders.may_have_relatives(file("b.csv.gz"), None, &context).await.unwrap());
        let moved = file("b.csv.gz").inode;
        let found = folders.may_have_relatives(file("a.csv"), moved, &context).await.unwrap();
        assert_eq!(found, moved.is_some());
    }
}
