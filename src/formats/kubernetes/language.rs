//! Infers a container's language from the names of its program, its image or its variables.

use crate::model::launch::Language::{self, *};

const PROGRAMS_AND_IMAGES: [(Language, &[&str]); 7] = [
    (
        Java,
        &[
            "java",
            "jdk",
            "jre",
            "openjdk",
            "temurin",
            "corretto",
            "amazoncorretto",
            "semeru",
            "tomcat",
            "jetty",
            "wildfly",
        ],
    ),
    (Golang, &["golang"]),
    (Python, &["python", "gunicorn", "uvicorn", "celery"]),
    (Nodejs, &["node", "nodejs", "npm", "yarn", "pnpm"]),
    (Dotnet, &["dotnet", "aspnet"]),
    (Ruby, &["ruby", "bundle", "rails", "puma"]),
    (Php, &["php", "php-fpm"]),
];

const VARIABLE_PREFIXES: [(Language, &[&str]); 7] = [
    (Java, &["JAVA_", "_JAVA_", "JDK_JAVA_", "JVM_", "CATALINA_OPTS", "ES_JAVA_OPTS", "KAFKA_HEAP_OPTS"]),
    (Golang, &["GOMAXPROCS", "GOMEMLIMIT", "GOGC"]),
    (Python, &["PYTHON"]),
    (Nodejs, &["NODE_OPTIONS", "NODE_ENV"]),
    (Dotnet, &["DOTNET_", "ASPNETCORE_"]),
    (Ruby, &["RAILS_ENV", "RUBYOPT"]),
    (Php, &["PHP_"]),
];

/// Infers the language from a program's path, ignoring any version at its end.
pub fn from_program(path: &str) -> Option<Language> {
    let name = path.rsplit('/').next()?.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    PROGRAMS_AND_IMAGES.iter().find(|(_, names)| names.contains(&name)).map(|&(language, _)| language)
}

/// Infers the language from an image's name. `node-exporter` is no Node.js, so only unambiguous words count as parts of
/// a name.
pub fn from_image(image: &str) -> Option<Language> {
    let name = image.split('@').next()?.rsplit('/').next()?;
    let mut parts = name.split([':', '-', '_']).filter_map(from_program);
    from_program(name.split(':').next()?).or_else(|| parts.find(|language| matches!(language, Java | Python | Php)))
}

pub fn from_variable(name: &str) -> Option<Language> {
    let mut all = VARIABLE_PREFIXES.iter();
    all.find(|(_, prefixes)| prefixes.iter().any(|prefix| name.starts_with(prefix))).map(|&(language, _)| language)
}
