//! Finds out what a new or changed file is: more of what has landed, new, or a replacement.

use std::time::Duration;

use deltaic_protocol::{Error, Result, err, remedy};
use deltaic_records::{Data, InputFile, Passed, Position, Tail, TailOptions};

use super::folders::Folders;
use super::ledger::{Content, Ledger, Name};
use super::rotation::{family_of, without_date};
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
    /// It was a log, and has changed since its rotation. Only more of what has landed counts.
    Rotated,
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
        let file = &candidate.file;
        let id = candidate.file.id();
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
            if file.size > 0
                && let Some(ending) = tail.ending()
            {
                ending.check_append(&self.run.column_names())?;
            }
            // Records may come and be rotated away before the next run.
            if before.is_none()
                && file.is_local()
                && matches!(candidate.role, Role::Named | Role::Sole)
            {
                self.ledger.set_name(&id, &Name { is_rotated: true, ..Name::of(file, 0) }, None)?;
                self.ledger.has_news = true;
            }
            return Ok(Opened::Nothing);
        };
        let name = match &before {
            Some(before) if before.head == head => Name {
                has_grown: before.has_grown,
                is_rotated: before.is_rotated,
                ..Name::of(file, head)
            },
            _ => Name::of(file, head),
        };

        for family in self.families(candidate, head).await? {
            let mut contents = self.ledger.contents(&family, head).await?;
            for at in (0..contents.len()).rev() {
                let holder = contents[at].holder.clone().unwrap_or_else(|| family.clone());
                match tail.pass(contents[at].position()).await? {
                    Passed::Same => {
                        if holder != id {
                            self.note_rotated(&holder, head).await?;
                        }
                        // Only by its inode is it known after a rename.
                        let known_inode = before.as_ref().and_then(|before| before.inode);
                        self.ledger.has_news |= file.inode != known_inode;
                        contents[at..].rotate_left(1);
                        self.run.pass_over(tail.passed_over());
                        let candidate = candidate.clone();
                        let reading = Reading {
                            candidate,
                            tail,
                            family,
                            name,
                            contents,
                            has_delivered: false,
                        };
                        return Ok(self.opened(reading));
                    }
                    // A log that is copied before it is truncated may grow between the two.
                    Passed::Fewer
                        if holder != id && family != id && self.has_grown(&holder).await? =>
                    {
                        self.note_rotated(&holder, head).await?;
                        return Ok(Opened::Nothing);
                    }
                    Passed::Fewer | Passed::Other => tail = self.tail(file)?,
                }
            }
        }

        if candidate.role == Role::Rotated {
            return Ok(Opened::Nothing);
        }
        if let Some(before) = before
            && !before.is_rotated
        {
            if let Some(relatives) = self.relatives(candidate, &before).await? {
                return Ok(Opened::AfterRelatives(relatives));
            }
            if !self.is_new_log(candidate, &before, head) {
                return Ok(Opened::Replaced(replaced(file, self.run)));
            }
            if !matches!(candidate.role, Role::Relative(_)) {
                tracing::warn!(
                    "{file} has started over, and the old log is not beside it, plain or in gzip or \
                     zstd: any records that were added to that since it was last read are missing"
                );
            }
        }
        if matches!(candidate.role, Role::Relative(seen_ms) if file.modified_ms <= seen_ms) {
            return Ok(Opened::Nothing);
        }
        let name = Name { is_rotated: false, ..name };
        let reading = self.new_content(candidate.clone(), tail, name).await?;
        Ok(self.opened(reading))
    }

    /// A file whose first records have landed under a position that only counted them.
    pub async fn open_counted(&mut self, file: &InputFile, most: u64) -> Result<u64> {
        let mut tail = self.tail(file)?;
        let Some(head) = tail.peek().await? else { return Ok(0) };
        let position = tail.pass_records(most).await?;
        let candidate =
            Candidate { file: file.clone(), role: Role::Named, is_after_relatives: false };
        let mut reading = self.new_content(candidate, tail, Name::of(file, head)).await?;
        reading.advance(position);
        reading.save(self.ledger, false)?;
        Ok(position.records)
    }

    fn tail(&self, file: &InputFile) -> Result<Tail> {
        let options = TailOptions { max_wait: Some(Duration::ZERO), ..TailOptions::default() };
        Tail::new(self.data.of_files([file]), self.run.context(), options)
    }

    /// A file none of whose records the ledger has.
    async fn new_content(&self, candidate: Candidate, tail: Tail, name: Name) -> Result<Reading> {
        let family = family_of(&candidate.file.id()).to_owned();
        let mut contents = self.ledger.contents(&family, name.head).await?;
        contents.push(Content::default());
        Ok(Reading { candidate, tail, family, name, contents, has_delivered: false })
    }

    fn opened(&mut self, reading: Reading) -> Opened {
        if reading.candidate.role == Role::Sole {
            self.ledger.header.sole_family = Some(reading.family.clone());
        }
        Opened::Reading(Box::new(reading))
    }

    /// The families whose records the file may hold, the likeliest first.
    async fn families(&self, candidate: &Candidate, head: u64) -> Result<Vec<String>> {
        let mut families = Vec::new();
        if let Some(inode) = candidate.file.inode {
            families.extend(self.ledger.family_of_inode(inode, head).await?);
        }
        families.push(family_of(&candidate.file.id()).to_owned());
        families.extend(without_date(&candidate.file.id()));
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
                || without_date(&other.id()).is_some_and(|log| log == id)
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

    async fn has_grown(&self, id: &str) -> Result<bool> {
        Ok(self.ledger.name(id).await?.is_some_and(|name| name.has_grown))
    }

    async fn note_rotated(&mut self, id: &str, head: u64) -> Result<()> {
        match self.ledger.name(id).await? {
            Some(name) if name.head == head && !name.is_rotated => {
                self.ledger.set_name(id, &Name { is_rotated: true, ..name }, None)
            }
            _ => Ok(()),
        }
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
        let records = self.position().records;
        if records == 0 {
            return Ok(());
        }
        let file = &self.candidate.file;
        let id = file.id();
        let head = self.name.head;
        if let Some(own) = self.contents.last_mut() {
            own.holder = (id != self.family).then(|| id.clone());
        }
        ledger.set_contents(&self.family, head, &self.contents)?;
        if let Some(inode) = file.inode {
            ledger.set_family_of_inode(inode, head, &self.family);
        }
        ledger.header.note_rotation(&self.family, file);
        ledger.set_name(&id, &self.name, is_whole.then_some((file, records)))
    }
}

fn replaced(file: &InputFile, run: &Run) -> Error {
    let advice = if file.is_local() && !run.follows() {
        concat!(". A log that is rotated by truncation needs ", remedy!(follow(true)))
    } else {
        ""
    };
    err!(
        InvalidInput,
        "{file} was replaced: it does not begin with the records that this writer has landed from \
         it, so it is another input. Restore or remove it, or give it another name to add all its \
         records{advice}"
    )
}
