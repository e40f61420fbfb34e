// Finds out what a TAXII feed's address is the address of.
import { Failure, isFailure, type FailureCode } from '../../../core/failure.js';
import { isJsonObject, type JsonObject } from '../../../core/json.js';
import { documentOf, pathTo } from '../document.js';
import { objectsOf, textOf, textsOf } from '../formats/fields.js';
import type { FeedAccess } from '../reader.js';

export const TAXII_HEADERS = { accept: 'application/taxii+json;version=2.1' };

const MAX_ROOTS = 10;
const MAX_COLLECTIONS = 30;

export type Collection = Pick<FeedAccess, 'get'> & { url: URL };

const collectionPath = (url: URL): string => url.pathname.replace(/(?:\/objects)?\/*$/, '');

export const objectsPath = (url: URL): string => pathTo(url, `${collectionPath(url)}/objects/`);

function resource(feed: Collection, path: string): Promise<JsonObject> {
  return feed.get({ path: pathTo(feed.url, `${path}/`), headers: TAXII_HEADERS }, (response) => {
    const json = documentOf(response);
    if (isJsonObject(json)) return json;
    throw new Failure('bad_response', 'not a TAXII resource');
  });
}

const noneIf =
  (...codes: FailureCode[]) =>
  (error: unknown): JsonObject => {
    if (codes.some((code) => isFailure(error, code))) return {};
    throw error;
  };

/** The readable collections of an API root. One on another host is only named, since the feed's secrets may not go there. */
async function collectionsOf(feed: Collection, root: URL): Promise<string[]> {
  if (root.origin !== feed.url.origin) return [`those of ${root.href}`];
  const path = `${root.pathname.replace(/(?:\/collections(?:\/[^/]*)?)?\/*$/, '')}/collections`;
  const { collections } = await resource(feed, path).catch(noneIf('forbidden', 'not_found'));
  return objectsOf(collections)
    .filter(({ can_read }) => can_read !== false)
    .map(({ id, title }) => `${root.origin}${path}/${encodeURIComponent(textOf(id))}/ (${titleOf(title)})`);
}

const titleOf = (title: JsonObject[string] | undefined): string => JSON.stringify(textOf(title).slice(0, 100));

/** Describes the feed's collection. If the address is a server's or an API root's, the error lists the collections there. */
export async function describeCollection(feed: Collection): Promise<string> {
  const found = await resource(feed, collectionPath(feed.url)).catch(noneIf('not_found'));
  if (found.can_read === false)
    throw new Failure('forbidden', `The collection ${titleOf(found.title)} may not be read with these credentials`);
  if ('can_read' in found || ('id' in found && 'title' in found)) return `The collection is ${titleOf(found.title)}`;
  const own = new URL(`${collectionPath(feed.url)}/`, feed.url);
  const roots = 'api_roots' in found ? textsOf(found.api_roots).flatMap((root) => URL.parse(root, own.href) ?? []) : [own];
  const collections = [];
  for (const root of roots.slice(0, MAX_ROOTS)) collections.push(...(await collectionsOf(feed, root)));
  const shown = collections.slice(0, MAX_COLLECTIONS).join(', ') + (collections.length > MAX_COLLECTIONS ? ', and others' : '');
  throw new Failure('usage', "The feed's url is not that of a TAXII collection", {
    remedy: shown
      ? `Set it to one of these: ${shown}.`
      : 'It must end in /collections/ID/. No readable collection was found there.',
  });
}
