//! How a container is started, and from that the options that a JVM in it would get.

use std::borrow::Cow;

use super::container::{ContainerSpec, Variable};
use super::language;
use crate::formats::jvm::{self, OptionReader, STRONGEST};
use crate::model::launch::{Barrier, Language, Launch};

/// The variables that a JVM reads before its command line, in rising order of precedence.
const WEAKER: [&str; 2] = ["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS"];
/// Programs that run the rest of their arguments unchanged.
const PASS_THROUGH: [&str; 6] = ["exec", "env", "tini", "dumb-init", "catatonit", "--"];
const SHELLS: [&str; 4] = ["sh", "bash", "ash", "dash"];
/// Options that are followed by a value, which must not be taken for the main class.
const TAKE_A_VALUE: [&str; 8] = [
    "-cp",
    "-classpath",
    "--class-path",
    "-p",
    "--module-path",
    "--patch-module",
    "--upgrade-module-path",
    "--enable-native-access",
];
/// The most words that are read from one command line or variable.
pub(super) const MAX_WORDS: usize = 512;
const MAX_EXPANSION_BYTES: usize = 1024;

impl ContainerSpec<'_> {
    pub(super) fn launch(&self) -> Launch {
        let words = self.words();
        let variables = || self.env.iter().flatten();
        let named = || variables().filter_map(|variable| language::from_variable(&variable.name.0));
        let language = (words.iter().take(4).find_map(|word| language::from_program(word)))
            .or_else(|| language::from_image(&self.image.0))
            .or_else(|| named().min_by_key(|&language| language != Language::Java));
        let barrier = match self.variable(STRONGEST) {
            Some((_, variable)) => variable.value_from.is_some().then_some(Barrier::ValueFrom),
            None => self.may_import(STRONGEST).then_some(Barrier::EnvFrom),
        };
        let (own, given) =
            self.variable(STRONGEST).map(|(_, variable)| jvm::split(&variable.value.0)).unwrap_or_default();
        let values =
            variables().map(|variable| if variable.name.0 == STRONGEST { &own } else { variable.value.0.as_ref() });
        let texts: Vec<&str> = self.arguments().chain(values).filter(|text| text.contains("-X")).collect();
        let options =
            (language == Some(Language::Java) || !texts.is_empty()).then(|| self.options(&words, &texts, &own));
        Launch {
            language,
            barrier: barrier.or(options.as_ref().is_some_and(|read| read.has_fixed_part).then_some(Barrier::FixedPart)),
            flags: options.map(|read| read.flags.into()),
            given,
            former_limit: None,
            tunables: Vec::new(),
        }
    }

    pub(super) fn may_import(&self, name: &str) -> bool {
        self.env_from.iter().flatten().any(|source| name.starts_with(source.prefix.0.as_ref()))
    }

    pub(super) fn arguments(&self) -> impl Iterator<Item = &str> {
        self.command.iter().chain(&self.args).flatten().map(|word| word.0.as_ref())
    }

    /// Returns the program and its arguments. A shell that runs one plain command is replaced by that command.
    fn words(&self) -> Vec<&str> {
        let words: Vec<&str> = self.arguments().skip_while(is_pass_through).take(MAX_WORDS).collect();
        match words[..] {
            [shell, flag, script, ..]
                if SHELLS.contains(&file_name(shell)) && flag.starts_with('-') && flag.ends_with('c') =>
            {
                let shell = if is_one_plain_command(script) { None } else { Some(shell) };
                shell.into_iter().chain(split(script).skip_while(is_pass_through)).take(MAX_WORDS).collect()
            }
            _ => words,
        }
    }

    /// Reads the JVM's options. `texts` are all the arguments and values that could hold one.
    fn options(&self, words: &[&str], texts: &[&str], strongest: &str) -> OptionReader {
        let mut read = OptionReader::default();
        let all = texts.iter().flat_map(|text| split(text));
        let expanded = all
            .clone()
            .filter(|word| word.contains('$'))
            .take(MAX_WORDS)
            .map(|word| jvm::largest_in(&self.expanded(word)));
        read.flags.largest_mentioned = all.map(jvm::largest_in).chain(expanded).max().flatten();
        let take_variable = |read: &mut OptionReader, name: &str| match self.variable(name) {
            Some((_, Variable { value_from: Some(_), .. })) => read.hide(&format!("{name}, from valueFrom,")),
            Some(_) if name == STRONGEST => self.take_words(read, split(strongest)),
            Some((_, variable)) => self.take_words(read, split(&variable.value.0)),
            None if self.may_import(name) => read.hide("a variable from envFrom"),
            None => {}
        };
        WEAKER.iter().for_each(|name| take_variable(&mut read, name));
        match words.split_first() {
            Some((program, rest)) if file_name(program) == "java" => {
                self.take_words(&mut read, before_main_class(rest))
            }
            _ => self.take_what_a_script_may_pass(&mut read, words),
        }
        take_variable(&mut read, STRONGEST);
        read
    }

    /// Reads the options that a script may pass to the JVM. These count towards the memory that is kept, and never as a
    /// baseline.
    fn take_what_a_script_may_pass(&self, read: &mut OptionReader, words: &[&str]) {
        let certain = read.count;
        let is_for_scripts =
            |name: &str| name.ends_with("_OPTS") || ["JAVA_OPTIONS", "JAVA_ARGS", "JVM_ARGS"].contains(&name);
        let variables = self.env.iter().flatten().filter(|variable| is_for_scripts(&variable.name.0));
        let passed = variables.flat_map(|variable| split(&variable.value.0)).chain(words.iter().copied());
        self.take_words(read, passed.filter(|word| word.starts_with("-X")));
        // Whoever sets the heap in the JVM's own variables has an image that leaves the heap to them.
        // `None` is less than any size in the last comparison.
        let is_set_in_jvm_variables =
            certain > 0 && certain == read.count && read.flags.largest_mentioned <= read.flags.xmx.max(read.flags.xms);
        match words.first() {
            Some(program) if self.command.is_some() => read.hide(&format!("the script {program:.60}")),
            _ if is_set_in_jvm_variables => {}
            _ => read.hide("the image's entrypoint"),
        }
    }

    fn take_words<'w>(&self, read: &mut OptionReader, mut words: impl Iterator<Item = &'w str>) {
        for word in words.by_ref().take(MAX_WORDS) {
            split(&self.expanded(word)).for_each(|option| read.take(option));
        }
        if words.next().is_some() {
            read.hide("an option past those that snug reads");
        }
    }

    /// Fills in the word's first `$(NAME)`, as the kubelet would, or `${NAME}`, as a shell would.
    pub(super) fn expanded<'w>(&self, word: &'w str) -> Cow<'w, str> {
        let by_kubelet = word.split_once("$(").and_then(|(before, rest)| Some((before, rest.split_once(')')?)));
        let by_shell = || {
            word.split_once('$')
                .map(|(before, name)| (before, name.trim_start_matches('{').split_once('}').unwrap_or((name, ""))))
        };
        let filled = by_kubelet.or_else(by_shell).and_then(|(before, (name, after))| {
            let (_, Variable { value, value_from, .. }) = self.variable(name)?;
            (value_from.is_none() && value.0.len() <= MAX_EXPANSION_BYTES)
                .then(|| format!("{before}{}{after}", value.0))
        });
        filled.map_or(word.into(), Cow::Owned)
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn is_pass_through(word: &&str) -> bool {
    PASS_THROUGH.contains(&file_name(word))
}

/// Whether splitting at spaces gives what the shell would run.
fn is_one_plain_command(script: &str) -> bool {
    let is_balanced = |word: &str| ['"', '\''].iter().all(|&quote| word.matches(quote).count().is_multiple_of(2));
    !script.trim().replace("\\\n", "").contains([';', '&', '|', '\n']) && script.split_whitespace().all(is_balanced)
}

pub(super) fn split(text: &str) -> impl Iterator<Item = &str> + Clone {
    text.split_whitespace().map(|word| word.trim_matches(['"', '\'', '\\'])).filter(|word| !word.is_empty())
}

/// Returns the options before the main class, the jar or the module. Whatever follows is the application's.
fn before_main_class<'w>(words: &[&'w str]) -> impl Iterator<Item = &'w str> {
    let is_value =
        |before: &str| TAKE_A_VALUE.contains(&before) || (before.starts_with("--add-") && !before.contains('='));
    let paired = words.iter().copied().zip([""].into_iter().chain(words.iter().copied()));
    let options = paired.filter(move |(_, before)| !is_value(before)).take_while(|(word, before)| {
        !word.starts_with("--module=")
            && (word.starts_with(['-', '@']) || (word.starts_with(['$', '`']) && *before != "-jar"))
    });
    options.map(|(word, _)| word)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{quantity, yaml};
    use crate::model::resources::Resource;

    fn launch(fields: &str) -> Launch {
        let json = yaml::<serde_json::Value>(&format!("{{name: app, {fields}}}")).to_string();
        serde_json::from_str::<ContainerSpec<'_>>(&json).unwrap().launch()
    }

    #[test]
    fn the_command_outranks_the_image_and_the_image_the_environment() {
        let cases = [
            ("command: [/usr/bin/python3.12, a.py], image: openjdk", "python"),
            ("command: [sh, -ec, 'exec java -jar a.jar']", "java"),
            ("image: 'a.example:5000/eclipse-temurin:21-jre', env: [{name: NODE_ENV}]", "java"),
            ("image: 'node:22@sha256:0'", "nodejs"),
            ("image: 'shop:1', env: [{name: GOMEMLIMIT, value: 1}]", "golang"),
            ("image: node-exporter, env: [{name: NODE_NAME}]", ""),
        ];
        for (fields, expected) in cases {
            assert_eq!(
                launch(fields).language.map(|known| known.to_string()).unwrap_or_default(),
                expected,
                "{fields}"
            );
        }
    }

    /// Each case gives, under a limit of 1Gi, the baseline (`?` for unknown) and the largest heap that can be seen.
    #[test]
    fn the_heap_is_read_in_the_jvms_order_of_precedence() {
        let tool = "{name: JAVA_TOOL_OPTIONS, value: -Xms10m -Xmx100m}";
        let cases = [
            ("command: [java, Main, -Xmx9g]".into(), "16Mi 256Mi 256Mi"),
            ("command: [java, -XX:MaxRAMPercentage=75, -XX:InitialRAMPercentage=50.0]".into(), "512Mi 768Mi 768Mi"),
            ("command: [java, -Xmx1G, -XX:MaxRAMPercentage=10, -jar, a.jar]".into(), "16Mi 1Gi 1Gi"),
            ("command: [tini, --, java], args: [-cp, lib, -XX:MaxHeapSize=300m, Main]".into(), "16Mi 300Mi 300Mi"),
            (format!("env: [{tool}]"), "10Mi 100Mi 100Mi"),
            (
                format!("command: [java], env: [{{name: JDK_JAVA_OPTIONS, value: -Xmx200m}}, {tool}]"),
                "10Mi 200Mi 200Mi",
            ),
            (format!("command: [java, -Xmx300m], env: [{tool}]"), "10Mi 300Mi 300Mi"),
            ("command: [java, -Xmx300m], env: [{name: _JAVA_OPTIONS, value: -Xmx400m}]".into(), "16Mi 400Mi 400Mi"),
            ("command: [java], env: [{name: JAVA_OPTS, value: -Xmx2g}]".into(), "16Mi 256Mi 256Mi"),
            ("command: [java, '-Xmx$(HEAP)'], env: [{name: HEAP, value: 2g}]".into(), "16Mi 2Gi 2Gi"),
            (
                "command: [sh, -c, 'java ${JAVA_OPTS} -jar $JAR'], env: [{name: JAVA_OPTS, value: -Xmx2g}]".into(),
                "16Mi 2Gi 2Gi",
            ),
            ("command: [sh, -c, 'java -Xmx2g $MORE Main']".into(), "? ? 2Gi"),
            ("command: [/start.sh], env: [{name: JAVA_OPTS, value: -Xmx2g}]".into(), "? ? 2Gi"),
            ("command: [java, -Xmx300m], env: [{name: JAVA_TOOL_OPTIONS, valueFrom: {}}]".into(), "? 300Mi 300Mi"),
            ("command: [java, -Xmx300m], envFrom: [{}]".into(), "? ? 300Mi"),
            ("command: [java, -Xmx300m], envFrom: [{prefix: APP_}]".into(), "16Mi 300Mi 300Mi"),
            ("command: [sh, -c, 'java -Xmx${HEAP}m Main'], env: [{name: HEAP, value: 300}]".into(), "16Mi 300Mi 300Mi"),
            ("command: [sh, -c, 'java -Xmx2g A && exec java -Xmx64m B']".into(), "? ? 2Gi"),
            (r#"command: [sh, -c, 'java -Da="b c" -Xmx2g A']"#.into(), "? ? 2Gi"),
            ("command: [bash, -eu, -c, 'export O=-Xmx2g; /start.sh']".into(), "? ? 2Gi"),
            (
                "env: [{name: NODE_ENV}, {name: SOLR_JAVA_MEM, value: -Xmx2g}, {name: CLI_OPTS, value: -Xmx64m}]"
                    .into(),
                "? ? 2Gi",
            ),
            ("command: [java, '@options']".into(), "? ? ?"),
            ("command: [java, -Xmx512Mi]".into(), "? ? ?"),
            ("image: tomcat".into(), "? ? ?"),
        ];
        for (fields, expected) in cases {
            let flags = launch(&fields).flags.unwrap();
            let limit = Some(quantity("1Gi"));
            let seen =
                flags.baseline(limit).map(Result::ok).into_iter().chain([flags.heap(limit).map(|heap| heap.xmx)]);
            let shown: Vec<String> =
                seen.map(|size| size.map_or("?".into(), |size| Resource::Memory.show(size))).collect();
            assert_eq!(shown.join(" "), expected, "{fields}");
        }
    }

    #[test]
    fn a_small_container_gets_a_larger_share() {
        let flags = launch("command: [java]").flags.unwrap();
        for (limit, xmx) in [("200Mi", "100Mi"), ("300Mi", "126Mi"), ("2Gi", "512Mi")] {
            assert_eq!(flags.heap(Some(quantity(limit))).unwrap().xmx, quantity(xmx));
        }
        assert!(flags.baseline(None).iter().all(Result::is_err));
    }
}
