//! A crate's tree of modules, and where each path in it leads.

use std::collections::{BTreeMap, BTreeSet};

/// The text of each file, by its path from the root of the repository.
pub type Sources = BTreeMap<String, String>;

/// The segments of a path. A module's own path leaves out `crate`, so the root's is empty.
pub type Path = Vec<String>;

pub struct Crate {
    pub modules: BTreeMap<Path, Module>,
}

#[derive(Default)]
pub struct Module {
    /// An inline module shares its parent's file.
    pub file: String,
    /// The path behind each name that a `use` brings in. One in a function counts for the whole module.
    pub uses: Vec<(String, Path)>,
    /// The path before each `::*`.
    pub globs: Vec<Path>,
    /// Every other path: in expressions, patterns, types, attributes and macro calls.
    pub paths: Vec<Path>,
    pub has_async: bool,
    /// The structs and enums that the module defines.
    pub types: BTreeSet<String>,
    /// The type and the name of each method in the module's `impl` blocks, those for traits aside.
    pub methods: Vec<(String, String)>,
    /// The name after each dot or `::`, which may be a call of a method.
    pub called: BTreeSet<String>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    /// A module of this crate, or an item in it.
    Module(Path),
    /// Something in another crate, or a local name that nothing imports. A glob ends in `*`, and an item in [`ITEM`].
    External(Path),
}

/// Marks the last segment of a path as an item, so that it matches no module.
pub const ITEM: &str = "()";

/// The imports that are being followed, so that `use a::a` or two globs of each other cannot loop.
type Trail<'a> = Vec<(&'a Path, &'a Path)>;

impl Crate {
    /// Lists all that a module refers to, each with the path as the module spells it.
    pub fn references(&self, from: &Path) -> Vec<(String, Target)> {
        let module = &self.modules[from];
        let mut found = BTreeSet::new();
        let mut add = |spelled: &Path, path: &Path| {
            let targets = self.resolve(from, path, &Trail::new());
            found.extend(targets.into_iter().map(|target| (spelled.join("::"), target)));
        };
        for (_, path) in &module.uses {
            add(path, path);
        }
        for glob in &module.globs {
            let path = [&glob[..], &["*".into()]].concat();
            add(&path, &path);
        }
        for path in &module.paths {
            // Outside a `use`, the last segment is an item, even where a module has the same name.
            let mut item = path.clone();
            item.last_mut().unwrap().push_str(ITEM);
            add(path, &item);
        }
        found.into_iter().collect()
    }

    /// Follows a path from the module that has it in scope. There may be several targets, since a name can mean a
    /// type and a value at once, and since a re-export is a use of both the module that has it and its source.
    fn resolve(&self, scope: &[String], path: &[String], trail: &Trail<'_>) -> Vec<Target> {
        let inside = self.follow(scope, path, trail);
        if inside.is_empty() { vec![Target::External(path.to_vec())] } else { inside }
    }

    /// Gives nothing if the path's first segment is no module or import that `scope` has.
    fn follow(&self, scope: &[String], path: &[String], trail: &Trail<'_>) -> Vec<Target> {
        let [first, rest @ ..] = path else { return Vec::new() };
        let child = [scope, std::slice::from_ref(first)].concat();
        let next = match first.as_str() {
            "crate" => &[],
            "self" => scope,
            "super" => &scope[..scope.len().saturating_sub(1)],
            _ if self.modules.contains_key(&child) => &child,
            _ => return self.follow_imports(scope, path, trail),
        };
        let mut targets = self.follow(next, rest, trail);
        let goes_on = rest.first().is_some_and(|name| {
            name == "super" || self.modules.contains_key(&[next, std::slice::from_ref(name)].concat())
        });
        if !goes_on {
            targets.push(Target::Module(next.to_vec()));
        }
        targets
    }

    fn follow_imports(&self, scope: &[String], path: &[String], trail: &Trail<'_>) -> Vec<Target> {
        let (scope, module) = self.modules.get_key_value(scope).unwrap();
        let extended = |import| (!trail.contains(&(scope, import))).then(|| [&trail[..], &[(scope, import)]].concat());
        let mut targets = Vec::new();
        for (name, import) in &module.uses {
            if *name == path[0]
                && let Some(trail) = extended(import)
            {
                targets.extend(self.resolve(scope, &[import, &path[1..]].concat(), &trail));
            }
        }
        for glob in &module.globs {
            let Some(trail) = extended(glob) else { continue };
            for source in self.resolve(scope, glob, &trail) {
                if let Target::Module(source) = source {
                    targets.extend(self.follow(&source, path, &trail));
                }
            }
        }
        targets
    }
}
