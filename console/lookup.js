import { request } from './api.js';
import { defangHost } from './defang.js';
import { h, show } from './dom.js';
import { bytes, number, time, words } from './format.js';
import { badge, empty, facts, table } from './parts.js';
import { sourceName } from './sources.js';

const TONES = { malicious: 'bad', suspicious: 'warn', known: 'good' };
const TYPE_NAMES = { ip: 'Address', host: 'Host', family: 'Family', cve: 'CVE' };
const MAX_ROWS = 50;

const verdictBadge = (verdict) => badge(TONES[verdict] ?? 'idle', words(verdict));
const mono = (text) => text && h('span.mono', text);
const when = (value) => value && time(value);

function listing(title, headings, items, cellsOf) {
  if (items.length === 0) return undefined;
  const rows = items.slice(0, MAX_ROWS).map((item) =>
    h(
      'tr',
      cellsOf(item).map((cell) => h('td', cell)),
    ),
  );
  const cut = items.length > MAX_ROWS && ` (${MAX_ROWS} of ${number(items.length)})`;
  return h('div.listing', h('h3', title, cut), table(headings, rows));
}

function standingOf({ found, active, verdict, allowed, counts }) {
  if (allowed)
    return `Allow-listed${allowed.author ? ` by ${allowed.author}` : ''}${allowed.reason ? `: ${allowed.reason}` : ''}`;
  if (!found) return 'No source has reported this. That does not make it safe.';
  if (counts) return `${number(counts.files)} files, served by ${number(counts.urls)} URLs`;
  if (!verdict) return 'Malicious or suspicious URLs are known on it.';
  return active ? 'Active' : ['malicious', 'suspicious'].includes(verdict) && 'No longer active';
}

function resultView(result) {
  const { type, verdict, query, url, host } = result;
  const subject = url ?? (host ? defangHost(host) : query);
  return [
    h(
      'p.subject',
      verdict ? verdictBadge(verdict) : badge(result.found ? 'warn' : 'idle', TYPE_NAMES[type]),
      mono(subject),
      h('span.muted', standingOf(result)),
    ),
    facts([
      ['Families', result.families.join(', ')],
      ['Threat names', result.threat_names.join(', ')],
      ['Actors', result.actors.join(', ')],
      ['CVEs', result.cves.join(', ')],
      ['First seen', when(result.first_seen)],
      ['Last seen', when(result.last_seen)],
      ['SHA-256', mono(result.sha256)],
      ['SHA-1', mono(result.sha1)],
      ['MD5', mono(result.md5)],
      ['Size', result.size && bytes(result.size)],
    ]),
    listing('Evidence', ['Source', 'Origin', 'Verdict', 'Threat', 'Last seen', 'Sightings'], result.evidence, (one) => [
      sourceName(one.source),
      one.origin,
      [verdictBadge(one.verdict), one.superseded && ' superseded'],
      one.threat_name,
      when(one.last_seen),
      number(one.count),
    ]),
    listing('URLs', ['URL', 'Verdict'], result.urls, (one) => [mono(one.url), verdictBadge(one.verdict)]),
    listing('Bad URLs near to it', ['URL', 'Verdict'], result.near, (one) => [mono(one.url), verdictBadge(one.verdict)]),
    listing(result.counts ? 'Latest files' : 'Files that it served', ['SHA-1', 'Verdict', 'Threat'], result.files, (one) => [
      mono(one.sha1),
      verdictBadge(one.verdict),
      one.threat_name,
    ]),
  ];
}

export function startLookup() {
  const [form, input, section] = ['search', 'query', 'lookup'].map((id) => document.getElementById(id));
  const content = section.querySelector('.body');
  let latest = 0;

  function close() {
    if (section.contains(document.activeElement)) input.focus();
    section.hidden = true;
  }

  form.addEventListener('submit', async (event) => {
    event.preventDefault();
    if (!input.value.trim()) return close();
    const turn = ++latest;
    section.hidden = false;
    scrollTo(0, 0);
    show(content, empty('Looking it up…'));
    // In a body, so that what an analyst looks up is in no proxy's log, and may be of any length.
    const { status, body } = await request('v1/lookup', { method: 'POST', body: JSON.stringify({ indicators: [input.value] }) });
    const result = status === 200 ? body.results[0] : body;
    if (turn === latest) show(content, result.error ? empty(result.error) : resultView(result));
  });
  section.querySelector('button').addEventListener('click', close);
  document.addEventListener('keydown', (event) => {
    if (event.key === 'Escape') close();
    if (event.key !== '/' || event.target === input || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    input.focus();
    input.select();
  });
}
