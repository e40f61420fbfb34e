// The pieces that several panels share.
import { h } from './dom.js';

/** `tone` is good, warn, bad or idle. The label says the same, for those who do not see colour. */
export const badge = (tone, label) => h(`span.badge.${tone}`, label);

export const empty = (...text) => h('p.empty', text);

/** Text in which backticks mark commands. */
export const prose = (text) => text.split('`').map((part, index) => (index % 2 ? h('code', part) : part));

/** Pairs of a name and a value. Those without a value are left out. */
export const facts = (pairs) =>
  h(
    'dl',
    pairs.filter(([, value]) => value).map(([name, value]) => [h('dt', name), h('dd', value)]),
  );

export const table = (headings, rows) =>
  h(
    'table',
    h(
      'thead',
      h(
        'tr',
        headings.map((heading) => h('th', { scope: 'col' }, heading)),
      ),
    ),
    h('tbody', rows),
  );
