//! Gives each container the program that the matching entries of `apps` describe.

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Build;
use crate::{
    input::{
        assume,
        error::InputError,
        spec::{App, ImageNames},
        strict::decode_exactly,
    },
    model::{Hook, Note, NoteKind, Program, ProgramId, Role, Ustr, push, some_of, suggestion},
};

/// For each image, the entries that match it, in order.
fn match_entries<'a>(images: &IndexMap<Ustr, ImageNames>, entries: impl Iterator<Item = &'a App>) -> Vec<Vec<usize>> {
    let (mut literal, mut wild) = (FxHashMap::<&str, Vec<usize>>::default(), Vec::new());
    for (index, app) in entries.enumerate() {
        if app.image.contains('*') {
            wild.push((index, &app.image))
        } else {
            literal.entry(&app.image).or_default().push(index)
        }
    }
    let matches = |names: &ImageNames| {
        let by_name = names.all().iter().filter_map(|name| literal.get(name.as_str())).flatten().copied();
        by_name
            .chain(wild.iter().filter(|(_, pattern)| names.fit(pattern)).map(|(index, _)| *index))
            .sorted()
            .dedup()
            .collect()
    };
    images.values().map(matches).collect()
}

pub fn add(build: &mut Build) -> Result<(), InputError> {
    let containers = build.scenario.templates.iter().flat_map(|template| &template.containers);
    let images: IndexMap<_, _> =
        containers.map(|container| container.image).unique().map(|image| (image, ImageNames::of(&image))).collect();
    let mut matches = match_entries(&images, build.spec.apps.iter());
    let used: rustc_hash::FxHashSet<_> = matches.iter().flatten().copied().collect();
    let described = images
        .iter()
        .zip(&matches)
        .filter(|(_, entries)| !entries.is_empty())
        .map(|((image, names), _)| (*image, names))
        .collect();
    build.assumed.apps = assume::apps(&build.scenario, &described);
    let assumed: Vec<App> = build
        .assumed
        .apps
        .iter()
        .map(decode_exactly)
        .collect::<Result<_, _>>()
        .map_err(|fault| InputError::new(fault.to_string()))?;
    let entries: Vec<_> = build.spec.apps.iter().chain(&assumed).collect();
    if !assumed.is_empty() {
        matches = match_entries(&images, entries.iter().copied());
    }
    for (index, app) in build
        .spec
        .apps
        .iter()
        .enumerate()
        .filter(|(index, _)| !used.contains(index) && build.scenario.arrivals.is_none())
    {
        let text = format!(
            "apps[{index}] matches no container: none has the image {}{}",
            app.image,
            suggestion(&app.image, images.values().flat_map(ImageNames::all))
        );
        let place = build.project.shelf.origin.map(|origin| (origin, format!("apps[{index}]")));
        build.scenario.notes.push(Note { place, ..Note::new(NoteKind::Warning, text) });
    }
    let mut known = FxHashMap::<&[usize], ProgramId>::default();
    for container in build.scenario.templates.iter_mut().flat_map(|template| &mut template.containers) {
        let matching = &matches[images.get_index_of(&container.image).unwrap_or_default()];
        container.program = *known.entry(matching).or_insert_with(|| {
            let mut program = App::plain_program();
            matching.iter().for_each(|index| entries[*index].write_over(&mut program));
            push(&mut build.scenario.programs, program)
        });
    }
    note_assumed_times(build);
    Ok(())
}

fn note_assumed_times(build: &mut Build) {
    let (programs, mut found) = (&build.scenario.programs, [const { Vec::new() }; 3]);
    for container in build.scenario.templates.iter().flat_map(|template| &template.containers) {
        let program = &programs[container.program];
        if container.assumed_finish.is_some() && program.finish_after.is_none() && program.crash_after.is_none() {
            found[usize::from(container.role != Role::Init)].push(container.name);
        }
        if program.hook.is_none() && [container.pre_stop, container.post_start].contains(&Some(Hook::Other)) {
            found[2].push(container.name);
        }
    }
    let claims = [
        ("init containers finish after", Program::ASSUMED_INIT_TIME),
        ("Job containers finish after", Program::ASSUMED_JOB_TIME),
        ("hooks that are no sleep take at most", Program::ASSUMED_HOOK_TIME),
    ];
    for ((claim, time), names) in claims.into_iter().zip(found).filter(|(_, names)| !names.is_empty()) {
        build.note(NoteKind::Assumed, format!("{claim} {time} ({})", some_of(names.iter().unique(), 3)));
    }
}
