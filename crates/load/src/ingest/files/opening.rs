//! Finds out what a new or changed file is: more of what has landed, new, or a replacement.

use std::time::Duration;

use deltaic_protocol::{Error, Result, err, remedy};
use deltaic_records::{Data, InputFile, Passed, Position, Tail, TailOptions};

use super::folders::Folders;
use super::ledger::{Content, Ledger, Name};
use super::rotation::family_of;
use crate::ingest::run::Run;

/// A file that waits for its turn.
#[derive(Clone)]
pub(super) struct Candidate {
    pub file: InputFile,
    pub role: Role,
    /// What it may have been rotated to has had its turn.
    pub is_after_relatives: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// It is in a folder or matches a glob.
    Found,
    /// The user named it, among others.
    Named,
    /// The user named it, and nothing else.
    Sole,
    /// It lies beside a log that was rotated, which was last seen at this time.
    Relative(i64),
}

/// A file that is being read, after those of its records that have landed.
pub(super) struct Reading {
    pub candidate: Candidate,
    pub tail: Tail,
    pub family: String,
    pub name: Name,
    /// All that begin as it does, its own last.
    contents: Vec<Content>,
    /// It has brought records in this run.
    pub has_delivered: bool,
}

pub(super) enum Opened {
    Reading(Box<Reading>),
    /// It has no records for us.
    Nothing,
    /// These come first, and then the file again.
    AfterRelatives(Vec<Candidate>),
    Replaced(Error),
}

pub(super) struct Opening<'a> {
    pub ledger: &'a mut Ledger,
    pub folders: &'a mut Folders,
    /// Has the options.
    pub data: &'a Data,
    pub run: &'a Run,
}

impl Opening<'_> {
    pub async fn open(&mut self, candidate: &Candidate) -> Result<Opened> {
        let (file, id) = (&candidate.file, candidate.file.id());
        let mut tail = self.tail(file)?;
        let head = if file.size > 0 { tail.peek().await? } else { None };
        let before = self.ledger.name(&id).await?;
        // Whatever the content is now, the rest of the old one may lie beside it.
        if let Some(before) = &before
            && self.may_be_rotated(file, head, before).await?
            && let Some(relatives) = self.relatives(candidate, before).await?
        {
            return Ok(Opened::AfterRelatives(relatives));
        }
        let Some(head) = head else {
            return match tail.ending().filter(|_| file.size > 0) {
                Some(ending) => ending.check_append(&self.columns()).map(|()| Opened::Nothing),
                None => Ok(Opened::Nothing),
            };
        };
        let same_name = before.clone().filter(|before| before.head == head);
        let name = Name {
            head,
            inode: file.inode,
            modified_ms: file.modified_ms,
            ..same_name.clone().unwrap_or_default()
        };

        for family in self.families(candidate, head).await? {
            let mut contents = self.ledger.contents(&family, head).await?;
            for at in (0..contents.len()).rev() {
                let holder = contents[at].holder.clone().unwrap_or_else(|| family.clone());
                let passed = tail.pass(contents[at].position()).await?;
                // A log that is copied before it is truncated may grow between the two.
                let is_old_copy = passed == Passed::Fewer
                    && holder != id
                    && family != id
                    && self.ledger.name(&holder).await?.is_some_and(|own| own.has_grown);
                if holder != id && (passed == Passed::Same || is_old_copy) {
                    self.note_rotated(&holder, head).await?;
                }
                if is_old_copy {
                    return Ok(Opened::Nothing);
                }
                if passed == Passed::Same {
                    contents[at..].rotate_left(1);
                    self.run.pass_over(tail.passed_over());
                    return Ok(self.reading(candidate, tail, family, name, contents));
                }
                tail = self.tail(file)?;
            }
        }

        if let Some(before) = before.filter(|before| !before.is_rotated) {
            if let Some(relatives) = self.relatives(candidate, &before).await? {
                return Ok(Opened::AfterRelatives(relatives));
            }
            if !self.is_new_log(candidate, &before, head) {
                return Ok(Opened::Replaced(replaced(file)));
            }
        }
        if matches!(candidate.role, Role::Relative(seen_ms) if file.modified_ms <= seen_ms) {
            return Ok(Opened::Nothing);
        }
        let family = family_of(&id).to_owned();
        let mut contents = self.ledger.contents(&family, head).await?;
        contents.push(Content::default());
        Ok(self.reading(candidate, tail, family, Name { is_rotated: false, ..name }, contents))
    }

    /// A file whose first records have landed under a position that only counted them.
    pub async fn open_counted(&mut self, file: &InputFile, most: u64) -> Result<u64> {
        let mut tail = self.tail(file)?;
        let Some(head) = tail.peek().await? else { return Ok(0) };
        let position = tail.pass_records(most).await?;
        let candidate =
            Candidate { file: file.clone(), role: Role::Named, is_after_relatives: false };
        let name =
            Name { head, inode: file.inode, modified_ms: file.modified_ms, ..Name::default() };
        let family = family_of(&file.id()).to_owned();
        let mut contents = self.ledger.contents(&family, head).await?;
        contents.push(Content::default());
        let mut reading = Reading { candidate, tail, family, name, contents, has_delivered: false };
        reading.advance(position);
        reading.save(self.ledger, false)?;
        Ok(position.records)
    }

    pub fn tail(&self, file: &InputFile) -> Result<Tail> {
        let options = TailOptions { max_wait: Some(Duration::ZERO), ..TailOptions::default() };
        Tail::new(self.data.of_files([file]), self.run.context(), options)
    }

    fn reading(
        &mut self,
        candidate: &Candidate,
        tail: Tail,
        family: String,
        name: Name,
        contents: Vec<Content>,
    ) -> Opened {
        if candidate.role == Role::Sole {
            self.ledger.header.sole_family = Some(family.clone());
        }
        let candidate = candidate.clone();
        let reading = Reading { candidate, tail, family, name, contents, has_delivered: false };
        Opened::Reading(Box::new(reading))
    }

    /// The families whose records the file may hold, the likeliest first.
    async fn families(&self, candidate: &Candidate, head: u64) -> Result<Vec<String>> {
        let mut families = Vec::new();
        if let Some(inode) = candidate.file.inode {
            families.extend(self.ledger.family_of_inode(inode, head).await?);
        }
        families.push(family_of(&candidate.file.id()).to_owned());
        if candidate.role == Role::Sole {
            families.extend(self.ledger.header.sole_family.clone());
        }
        families.dedup();
        Ok(families)
    }

    /// Whether what was under the name of `file`, which now begins with `head`, may have moved on.
    async fn may_be_rotated(
        &mut self,
        file: &InputFile,
        head: Option<u64>,
        before: &Name,
    ) -> Result<bool> {
        // The head was read just now, so an earlier look at the folder may not show where it went.
        if head != Some(before.head) {
            return Ok(true);
        }
        if file.inode == before.inode {
            return Ok(false);
        }
        self.folders.may_have_relatives(file, before.inode, self.run.context()).await
    }

    /// The files that `candidate` may have been rotated to, oldest first, if any need a look.
    async fn relatives(
        &self,
        candidate: &Candidate,
        before: &Name,
    ) -> Result<Option<Vec<Candidate>>> {
        if candidate.is_after_relatives || matches!(candidate.role, Role::Relative(_)) {
            return Ok(None);
        }
        let (file, id) = (candidate.file.clone(), candidate.file.id());
        let mut files = self.run.context().blocking(move || file.neighbours()).await?;
        files.retain(|other| {
            let is_related = family_of(&other.id()) == family_of(&id)
                || (other.inode.is_some() && other.inode == before.inode);
            // What was last written before the log was last seen cannot hold more of it.
            let is_recent = other.modified_ms >= before.modified_ms;
            is_related && is_recent && self.ledger.records_in(other).is_none()
        });
        files.sort_by_key(|file| file.modified_ms);
        let role = Role::Relative(before.modified_ms);
        let relative = |file| Candidate { file, role, is_after_relatives: true };
        Ok((!files.is_empty()).then(|| files.into_iter().map(relative).collect()))
    }

    /// Whether other records under a known name are a log's next ones, with no trace of the last.
    fn is_new_log(&self, candidate: &Candidate, before: &Name, head: u64) -> bool {
        let is_log = candidate.role != Role::Found || before.has_grown;
        let is_followed = self.run.follows() && candidate.file.is_local() && is_log;
        matches!(candidate.role, Role::Relative(_)) || (is_followed && before.head != head)
    }

    async fn note_rotated(&mut self, id: &str, head: u64) -> Result<()> {
        match self.ledger.name(id).await?.filter(|name| name.head == head && !name.is_rotated) {
            Some(name) => self.ledger.set_name(id, &Name { is_rotated: true, ..name }, None),
            None => Ok(()),
        }
    }

    fn columns(&self) -> Vec<String> {
        crate::input::column_names(self.run.log.known().as_ref())
    }
}

impl Reading {
    /// The place after its records that have been handed on.
    pub fn position(&self) -> Position {
        self.contents.last().map(Content::position).unwrap_or_default()
    }

    pub fn advance(&mut self, to: Position) {
        if let Some(own) = self.contents.last_mut() {
            (own.records, own.fingerprint) = (to.records, to.fingerprint);
        }
    }

    /// Notes how far it has come, and whether that is its end.
    pub fn save(&mut self, ledger: &mut Ledger, is_whole: bool) -> Result<()> {
        let (file, records) = (&self.candidate.file, self.position().records);
        let (id, head) = (file.id(), self.name.head);
        if records == 0 {
            return Ok(());
        }
        if let Some(own) = self.contents.last_mut() {
            own.holder = (id != self.family).then(|| id.clone());
        }
        ledger.set_contents(&self.family, head, &self.contents)?;
        if let Some(inode) = file.inode {
            ledger.set_family_of_inode(inode, head, &self.family);
        }
        ledger.set_name(&id, &self.name, is_whole.then_some((file, records)))
    }
}

fn replaced(file: &InputFile) -> Error {
    err!(
        InvalidInput,
        "{file} was replaced: it does not begin with the records that this writer has landed from \
         it, so it is another input. Restore or remove it, or give it another name to add all its \
         records. A log that is rotated by truncation needs {}",
        remedy!(follow(true))
    )
}
