// Files that a Worker let pass, and that turned out bad.
import { h } from './dom.js';
import { ago, number, time, words } from './format.js';
import { badge, empty, facts } from './parts.js';
import { sourceName } from './sources.js';

export function findingsPanel({ count, latest }, now) {
  if (count === 0) return { body: empty('No file that a Worker let pass has turned out bad.') };
  const view = (row) =>
    h(
      'li',
      { 'data-key': row.event_id },
      h(
        'details',
        h(
          'summary',
          h('span.title', `${row.file_name ?? row.hash}: ${[row.verdict, ...row.families].join(', ')}`),
          h('span.muted', `${row.worker} · task ${row.task_id} · found ${ago(row.found_at, now)}`),
        ),
        facts([
          ['File', h('span.mono', row.hash)],
          ['Path', row.file_path],
          ['Submitted', time(row.submitted)],
          ['The Worker said', words(row.worker_verdict)],
          ['Custom data', row.custom_data && h('pre', row.custom_data)],
          [
            'Evidence',
            row.evidence.map(({ source, origin }) => [sourceName(source), origin].filter(Boolean).join(': ')).join('; '),
          ],
        ]),
      ),
    );
  return {
    note: badge('bad', `${number(count)} in all`),
    body: [
      h('ul.rows', latest.map(view)),
      count > latest.length &&
        empty(`These are the latest ${latest.length}. `, h('code', 'threatweir findings list'), ' has the rest.'),
    ],
  };
}
