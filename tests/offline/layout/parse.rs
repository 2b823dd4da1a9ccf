//! Reads a crate from its `src/main.rs` down, leaving out what is under `#[cfg(test)]`.

use std::collections::BTreeMap;

use syn::ext::IdentExt;
use syn::visit::{self, Visit};
use syn::{Attribute, Meta, UseTree};

use super::modules::{Crate, Module, Path, Sources};
use super::tokens::{self, Token};

pub fn parse(sources: &Sources) -> Crate {
    let mut parser = Parser { sources, modules: BTreeMap::new(), current: Path::new() };
    parser.read_file("src/main.rs");
    Crate { modules: parser.modules }
}

struct Parser<'a> {
    sources: &'a Sources,
    modules: BTreeMap<Path, Module>,
    current: Path,
}

impl Parser<'_> {
    fn module(&mut self) -> &mut Module {
        self.modules.entry(self.current.clone()).or_default()
    }

    fn read_file(&mut self, file: &str) {
        assert!(self.sources.contains_key(file), "there is no {file}");
        self.module().file = file.into();
        let parsed = syn::parse_file(&self.sources[file]).map_err(|error| format!("{file}: {error}"));
        self.visit_file(&parsed.unwrap());
    }

    /// Stops at a construct that would keep code or a name from these checks.
    fn refuse_if(&mut self, is_used: bool, construct: &str) {
        assert!(!is_used, "{} has {construct}, which the layout tests cannot follow", self.module().file);
    }

    fn read_use(&mut self, mut path: Path, tree: &UseTree) {
        let (last, name) = match tree {
            UseTree::Path(tree) => {
                path.push(name_of(&tree.ident));
                return self.read_use(path, &tree.tree);
            }
            UseTree::Group(group) => return group.items.iter().for_each(|tree| self.read_use(path.clone(), tree)),
            UseTree::Glob(_) => return self.module().globs.push(path),
            UseTree::Name(tree) => (&tree.ident, None),
            UseTree::Rename(tree) => (&tree.ident, Some(name_of(&tree.rename))),
        };
        if last != "self" || path.is_empty() {
            path.push(name_of(last));
        }
        let name = name.unwrap_or_else(|| path.last().unwrap().clone());
        self.module().uses.push((name, path));
    }

    fn read_tokens(&mut self, tokens: &[Token]) {
        let paths = tokens::paths(tokens);
        let has_word = |word: &str| paths.iter().any(|path| path == &[word]);
        self.module().has_async |= has_word("async") || has_word("await");
        let mut macros = Vec::new();
        tokens::walk(tokens, &mut |rest| match rest {
            [Token::Word(name), Token::Punct('!'), Token::Group(_), ..] => macros.push(vec![name.clone()]),
            [Token::Punct('.'), Token::Word(name), Token::Group(_), ..] => {
                _ = self.module().called.insert(name.clone())
            }
            // A `use` in a macro's arguments may name a module by its last segment.
            [keyword, tree @ ..] if keyword.is_word("use") => {
                let end = tree.iter().position(|token| matches!(token, Token::Punct(';'))).unwrap_or(0);
                let named = tokens::paths(&tree[..end]).into_iter().map(|path| (path.last().unwrap().clone(), path));
                self.module().uses.extend(named);
            }
            _ => {}
        });
        self.module().paths.extend(paths.into_iter().filter(|path| path.len() > 1).chain(macros));
    }
}

/// Defines visits that pass over a node under `#[cfg(test)]`.
macro_rules! skip_test_code {
    ($($visit:ident($node:ident)),* $(,)?) => {$(
        fn $visit(&mut self, node: &syn::$node) {
            if !is_test_only(&node.attrs) {
                visit::$visit(self, node);
            }
        }
    )*};
}

impl Visit<'_> for Parser<'_> {
    skip_test_code! {
        visit_item_const(ItemConst), visit_item_fn(ItemFn), visit_item_macro(ItemMacro), visit_item_static(ItemStatic),
        visit_item_trait(ItemTrait), visit_item_type(ItemType), visit_impl_item_const(ImplItemConst),
        visit_impl_item_fn(ImplItemFn), visit_trait_item_fn(TraitItemFn), visit_field(Field),
        visit_field_value(FieldValue), visit_variant(Variant), visit_arm(Arm), visit_local(Local),
        visit_stmt_macro(StmtMacro), visit_expr_block(ExprBlock),
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if is_test_only(&item.attrs) {
            return;
        }
        self.refuse_if(item.attrs.iter().any(|attribute| attribute.path().is_ident("path")), "a #[path]");
        let parent_file = self.module().file.clone();
        self.current.push(name_of(&item.ident));
        if let Some((_, items)) = &item.content {
            self.module().file = parent_file;
            items.iter().for_each(|item| self.visit_item(item));
        } else {
            let stem = format!("src/{}", self.current.join("/"));
            let flat = format!("{stem}.rs");
            self.read_file(&if self.sources.contains_key(&flat) { flat } else { format!("{stem}/mod.rs") });
        }
        self.current.pop();
    }

    fn visit_item_struct(&mut self, item: &syn::ItemStruct) {
        if !is_test_only(&item.attrs) {
            self.module().types.insert(name_of(&item.ident));
            visit::visit_item_struct(self, item);
        }
    }

    fn visit_item_enum(&mut self, item: &syn::ItemEnum) {
        if !is_test_only(&item.attrs) {
            self.module().types.insert(name_of(&item.ident));
            visit::visit_item_enum(self, item);
        }
    }

    fn visit_item_impl(&mut self, item: &syn::ItemImpl) {
        if is_test_only(&item.attrs) {
            return;
        }
        if item.trait_.is_none()
            && let syn::Type::Path(owner) = &*item.self_ty
        {
            let owner = name_of(&owner.path.segments.last().unwrap().ident);
            for member in &item.items {
                if let syn::ImplItem::Fn(method) = member
                    && !is_test_only(&method.attrs)
                {
                    self.module().methods.push((owner.clone(), name_of(&method.sig.ident)));
                }
            }
        }
        visit::visit_item_impl(self, item);
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        self.module().called.insert(name_of(&call.method));
        visit::visit_expr_method_call(self, call);
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        if !is_test_only(&item.attrs) {
            self.read_use(Path::new(), &item.tree);
        }
    }

    fn visit_item_extern_crate(&mut self, item: &syn::ItemExternCrate) {
        self.refuse_if(!is_test_only(&item.attrs), "an extern crate");
    }

    fn visit_path(&mut self, path: &syn::Path) {
        // A lone name is local, or is counted at its `use`. The colon is that of `<Type>::name`.
        if path.segments.len() > 1 || path.leading_colon.is_some() {
            let root = path.leading_colon.map(|_| "::".to_owned());
            let segments = path.segments.iter().map(|segment| name_of(&segment.ident));
            self.module().paths.push(root.into_iter().chain(segments).collect());
            self.module().called.extend(path.segments.last().map(|segment| name_of(&segment.ident)));
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.refuse_if(call.path.is_ident("include"), "an include!");
        self.module().paths.push(call.path.segments.iter().map(|segment| name_of(&segment.ident)).collect());
        self.read_tokens(&tokens::lex(&call.tokens.to_string()));
    }

    /// serde and schemars take paths in strings, as in `#[serde(default = "super::default")]`.
    fn visit_meta_list(&mut self, list: &syn::MetaList) {
        self.visit_path(&list.path);
        let tokens = tokens::lex(&list.tokens.to_string());
        self.read_tokens(&tokens);
        tokens::walk(&tokens, &mut |rest| {
            if let [key, Token::Punct('='), Token::Text(text), ..] = rest {
                let code = if key.is_word("with") { format!("{text}::serialize") } else { text.clone() };
                self.module()
                    .paths
                    .extend(tokens::paths(&tokens::lex(&code)).into_iter().filter(|path| path.len() > 1));
            }
        });
    }

    /// `pub(in crate::tools)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_signature(&mut self, signature: &syn::Signature) {
        self.module().has_async |= signature.asyncness.is_some();
        visit::visit_signature(self, signature);
    }

    fn visit_expr(&mut self, expression: &syn::Expr) {
        self.module().has_async |= match expression {
            syn::Expr::Async(_) | syn::Expr::Await(_) => true,
            syn::Expr::Closure(closure) => closure.asyncness.is_some(),
            _ => false,
        };
        visit::visit_expr(self, expression);
    }
}

fn name_of(identifier: &syn::Ident) -> String {
    identifier.unraw().to_string()
}

/// Only a plain `#[cfg(test)]` counts, so `not(test)` and `any(test, ..)` are checked like other code.
fn is_test_only(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| {
        matches!(&attribute.meta, Meta::List(list) if list.path.is_ident("cfg") && list.tokens.to_string() == "test")
    })
}
