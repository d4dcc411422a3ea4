// Searching by words. Letter case, Latin accents and English endings do not matter.

const ARTICLES = new Set(['a', 'an', 'the']);
const folded = (text) => text.normalize('NFKD').replace(/[\u0300-\u036f]/g, '').toLowerCase();

/** Return a pattern for the other forms of a word: 'pallets' finds 'pallet', and 'fell' 'falling'. */
function formsOf(word) {
  if (!/^[a-z]{3,}$/.test(word)) return null;
  const base = BASE_FORMS.get(word) ?? word;
  const cut = base.replace(/(?:ies|ied|ing|ed|es|(?<![su])s|e|y)$/, '').replace(/([^aeiouls])\1$/, '$1');
  const stem = cut.length < 3 ? base : cut;
  const regular = `${stem}(?:e|s|es|y|ies|ied|ying|${stem.at(-1)}?(?:ed|ing))?`;
  const isForm = new RegExp(`^${regular}$`);
  const irregular = [...BASE_FORMS].filter(([, of]) => isForm.test(of)).map(([form]) => form);
  return new RegExp(`\\b(?:${[regular, base, ...irregular].join('|')})\\b`);
}

/** Return a test of a folded text for each word. Part of a word is enough, as it is being typed. */
function wordTests(text) {
  const words = folded(text).split(/\s+/).filter(Boolean).map((word) => word.replace(/(?<=\w)[?!.,]+$/, ''));
  const telling = words.filter((word) => !ARTICLES.has(word));
  return (telling.length ? telling : words).map((word) => {
    const forms = formsOf(word);
    return (searched) => searched.includes(word) || Boolean(forms?.test(searched));
  });
}

const searchedTexts = new WeakMap();

function searched(episode) {
  if (!searchedTexts.has(episode)) {
    const { id, kind, text, reasoning, subject, state, outcome, source } = episode;
    const lists = [episode.labels, episode.rejected, episode.attributes?.map(([, value]) => value)];
    const all = [id, kind, text, reasoning, subject, state, outcome, source, ...lists.flat()];
    searchedTexts.set(episode, folded(all.join('\n')));
  }
  return searchedTexts.get(episode);
}
