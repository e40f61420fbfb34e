// Gaps and dead letters.
import { h } from './dom.js';
import { ago, number, time, words } from './format.js';
import { badge, empty, facts } from './parts.js';
import { sourceName } from './sources.js';

function problemsPanel({ count, latest }, now, { none, command, title, details }) {
  if (count === 0) return { body: empty(none) };
  const note = badge('warn', `${number(count)} open`);
  if (!latest) return { note, body: empty('This token lacks the scope private, which listing them needs.') };
  const view = (row) =>
    h(
      'li',
      { 'data-key': row.event_id },
      h(
        'details',
        h(
          'summary',
          h('span.title', title(row)),
          h('span.muted', `${sourceName(row.source)} · ${row.stream} · ${ago(row.observed_at, now)}`),
        ),
        facts(details(row)),
      ),
    );
  return {
    note,
    body: [
      h('ul.rows', latest.map(view)),
      count > latest.length &&
        empty(`These are the latest ${latest.length}. `, h('code', `threatweir ${command} list`), ' has the rest.'),
    ],
  };
}

const end = (value) => (value ? time(value) : 'unknown');

export const gapsPanel = (gaps, now) =>
  problemsPanel(gaps, now, {
    none: 'No open gaps.',
    command: 'gaps',
    title: ({ reason, from_time }) => [words(reason), from_time && ` at ${time(from_time)}`],
    details: ({ event_id, detail, subject, from_time, to_time }) => [
      ['What', detail],
      ['Range', (from_time || to_time) && `${end(from_time)} to ${end(to_time)}`],
      ['Subject', subject],
      ['Fetch again', h('code', `threatweir gaps retry ${event_id}`)],
      ['Or accept', h('code', `threatweir gaps acknowledge ${event_id}`)],
    ],
  });

export const deadLettersPanel = (letters, now) =>
  problemsPanel(letters, now, {
    none: 'No open dead letters.',
    command: 'dead-letters',
    title: ({ reason }) => reason,
    details: ({ event_id, payload, cut }) => [
      ['Record', h('pre', payload, cut && '…')],
      ['Try again', h('code', `threatweir dead-letters retry ${event_id}`)],
      ['Or drop', h('code', `threatweir dead-letters discard ${event_id}`)],
    ],
  });
