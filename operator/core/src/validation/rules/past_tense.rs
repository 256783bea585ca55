//! A heuristic that detects whether an English name is in the past tense.

/// Irregular past tenses and participles that differ from the base form.
const IRREGULAR_FORMS: &str = "arisen arose ate awoke awoken bade beaten became been began begun bent bitten bled blew \
    blown born borne bought bound bred broke broken brought built burnt came caught chose chosen clung crept dealt did \
    done drank drawn dreamt drew driven drove drunk dug dwelt eaten fallen fed fell felt fled flew flown flung forbade \
    forbidden forgave forgiven forgot forgotten forsaken forsook fought found froze frozen gave given gone got gotten \
    grew grown had heard held hid hidden hung kept knelt knew known laid lain leant leapt learnt led left lent lit \
    lost made meant met mown paid proven ran rang ridden risen rode rose rung said sang sank sat saw seen sent sewn \
    shaken shone shook shorn shot shown shrank shrunk slain slept slid slung sold sought sown spat sped spelt spent \
    spilt spoilt spoke spoken sprang sprung spun stole stolen stood stricken struck strung stuck stung sung sunk swam \
    swept swollen swore sworn swum swung taken taught thought threw thrown told took tore torn was went wept were woke \
    woken won wore worn wound wove woven written wrote wrung agreed decreed emceed freed guaranteed kneed pureed \
    refereed teed";

/// Verbs whose past tense equals the imperative. `passwords.reset` is an event, and `users.reset-password` is not.
const INVARIANT_VERBS: &str = "beat become bet bid broadcast burst cast come cut fit forecast hit hurt let put quit \
    read run set shed shut slit split spread thrust";

/// Words that end like a past tense but are not one.
const FALSE_POSITIVES: &str = "bed biped coed deathbed embed flatbed hatred hotbed hundred infrared kindred med moped \
    naked ped red riverbed roadbed rugged sacred sandbed seabed seedbed shred sled testbed watershed wicked woodshed \
    offset outburst outcome outfit outlet output outset overcast preset";

const VERB_PREFIXES: &str = "auto back be co de dis down fore mis off out over pre re un under up with";

/// Prepositions and particles that can follow the verb: `signed-up`, `added-to-cart`, `marked-as-paid`.
const PARTICLES: &str = "about across after again against ahead along apart around as aside at away back before behind \
    below between by down due for forward from in inside into near off on onto out outside over past through to \
    together toward towards under until up upon via with within without";

/// Nouns that make the word before them an adjective: `failed-queue` is a queue.
const COLLECTION_NOUNS: &str = "audit batch cache changelog count data event feed history index info list log message \
    queue report request snapshot stream summary table topic";

/// Whether the phrase `words` is in the past tense. `extra_words` is the policy's `limits.pastTenseWords`.
pub fn is_past_tense(words: &[String], extra_words: &[String]) -> bool {
    let is_inflected = |word: &String| extra_words.contains(word) || has_past_inflection(word);
    // The words after a particle only qualify the verb: `order-sent-to-warehouse`.
    let particle_index =
        words.iter().skip(1).position(|word| contains_word(PARTICLES, word)).map_or(words.len(), |index| index + 1);
    let Some((last_word, leading_words)) = words[..particle_index].split_last() else { return false };
    if is_inflected(last_word) || contains_verb(INVARIANT_VERBS, last_word) {
        return true;
    }
    // A verb and its complement: `went-live`, `account-marked-inactive`. Before a plural, the verb is an adjective.
    let is_plural = last_word.ends_with('s') && !last_word.ends_with("ss") && !last_word.ends_with("us");
    if leading_words.last().is_some_and(is_inflected) && !is_plural && !contains_word(COLLECTION_NOUNS, last_word) {
        return true;
    }
    // The particle may be part of a compound noun: `check-in-completed`, `sign-up-failed`.
    let trailing_words = words.get(particle_index + 1..).unwrap_or_default();
    !trailing_words.is_empty()
        && !["to", "as", "for"].contains(&words[particle_index].as_str())
        && is_past_tense(trailing_words, extra_words)
}

fn has_past_inflection(word: &str) -> bool {
    let is_regular = word.len() > 3 && word.ends_with("ed") && !word.ends_with("eed");
    is_regular && !contains_word(FALSE_POSITIVES, word) || contains_verb(IRREGULAR_FORMS, word)
}

/// Whether `list` contains `word`, either as it is or without a verb prefix, as for `withdrawn`, `prepaid` and `unset`.
fn contains_verb(list: &str, word: &str) -> bool {
    let contains_stem =
        |prefix: &str| word.strip_prefix(prefix).is_some_and(|stem| stem.len() > 2 && contains_word(list, stem));
    !contains_word(FALSE_POSITIVES, word) && (contains_word(list, word) || VERB_PREFIXES.split(' ').any(contains_stem))
}

/// Whether the space-separated `list` contains `word`.
fn contains_word(list: &str, word: &str) -> bool {
    list.as_bytes().split(|byte| *byte == b' ').any(|listed| listed == word.as_bytes())
}
