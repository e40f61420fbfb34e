// Which entries of a release's surface a later one must still offer.
import { git, requireCommit } from '../build.js';

/** The pages for those who work on threatweir, and not with it. */
const DEVELOPERS_PAGES = /\/(testing|faults|performance|delivery)\.md$/;

/** The parts of the user docs that describe the code, or that say of their subject that it may change. */
const NOT_PROMISED = /^## (Bookkeeping tables|Glossary|Flow|Folders|Adding .*|Pinned dependencies)\n[^]*?(?=^## |$(?![^]))/gm;

const codeIn = (markdown) => [...markdown.matchAll(/```[^]*?```|`([^`\n]+)`/g)].map(([block, span]) => span ?? block);

/** A function that tells whether these pages have a name in their code. In `account_TYPE`, the capitals stand for any word. */
function namedIn(pages) {
  const names = new Set(codeIn(pages.join('\n').replace(NOT_PROMISED, '')).flatMap((code) => code.split(/\W+/)));
  return (name) => names.has(name) || names.has(name.replace(/_[a-z]+$/, '_TYPE'));
}

/** The entries of `release` that its user docs show. The help shows every command, and the reference every key and field. */
export async function documentedEntries(release) {
  await requireCommit(release);
  const read = (path) => git('show', `${release.commit}:${path}`);
  const paths = (await git('ls-tree', '--name-only', release.commit, 'docs/')).split('\n');
  const pages = await Promise.all(paths.filter((path) => path.endsWith('.md') && !DEVELOPERS_PAGES.test(path)).map(read));
  const isNamed = namedIn(pages);
  const isRelation = namedIn(await Promise.all(['data-model', 'lake', 'indicators'].map((page) => read(`docs/${page}.md`))));
  const isShown = {
    export: isNamed,
    sql: (column) => isRelation(column.split('.')[0]),
    route: (_, path) => !path.startsWith('/v1/console/'),
  };
  const entries = (await read('test/release/surface/current.txt')).trimEnd().split('\n');
  return entries.filter((entry) => {
    const [kind, ...words] = entry.split(' ');
    return isShown[kind]?.(...words) ?? true;
  });
}

/** Whether a line of the changelog since `version` that begins with "- Removed" names the entry, or something that it is a part of. */
export function isListedAsRemoved(entry, changelog, version) {
  const [since] = changelog.split(`\n## ${version}`);
  const subject = entry.replace(/^\S+ /, '');
  return (since.match(/^- Removed [^:]*/gm) ?? [])
    .flatMap(codeIn)
    .some((name) => subject.startsWith(name) && !/^[\w-]/.test(subject.slice(name.length)));
}
