// Lists and reads the objects that an `s3://` address stands for.
import type { StoredObject } from '../../backends/objects/objects.js';
import type { S3Options } from '../../backends/objects/s3-options.js';
import { S3Objects } from '../../backends/objects/s3.js';
import { Failure, isFailure, type FailureCode } from '../../core/failure.js';

const MAX_OBJECTS = 1_000_000;

/** The store's own remedies speak of the bucket in the config. */
const REMEDIES: Partial<Record<FailureCode, string>> = {
  not_found: "Correct the bucket's name.",
  credentials: 'Give AWS credentials that may list the bucket and get its objects.',
  unavailable: "Check the network, and the config's s3.endpoint or else AWS_ENDPOINT_URL.",
};

/** A client keeps its connections, its credentials and the bucket's region from one object to the next. */
const clients = new Map<string, S3Objects>();

/** The key is taken as it is written, without decoding, as the AWS command line does. */
function locate(address: string, s3: S3Options | undefined): [S3Objects, string] {
  const [, bucket, key = ''] = /^s3:\/\/([\w.-]+)(?:\/([^]*))?$/.exec(address) ?? [];
  if (!bucket) throw new Failure('usage', 'It names no bucket', { remedy: 'Write s3://bucket/prefix.' });
  const force_path_style = !!(process.env.AWS_ENDPOINT_URL_S3 || process.env.AWS_ENDPOINT_URL);
  const options = { force_path_style, ...s3, bucket, prefix: '' };
  const id = JSON.stringify(options);
  const client = clients.get(id) ?? new S3Objects(options);
  clients.set(id, client);
  return [client, key];
}

function throwForHunt(error: unknown): never {
  const remedy =
    error instanceof Failure &&
    /s3\.(?:bucket|endpoint and)|put and delete/.test(error.details.remedy ?? '') &&
    REMEDIES[error.code];
  throw remedy ? new Failure(error.code, error.message, { remedy, cause: error }) : error;
}

/** Folder markers are empty objects whose keys end in a slash. */
async function below(objects: S3Objects, prefix: string): Promise<StoredObject[]> {
  const found: StoredObject[] = [];
  for await (const object of objects.list(prefix))
    if (!(object.bytes === 0 && object.key.endsWith('/')) && found.push(object) > MAX_OBJECTS)
      throw new Failure('too_large', `It holds more than ${MAX_OBJECTS.toLocaleString('en')} objects`, {
        remedy: 'Search it in parts, by longer prefixes.',
      });
  return found;
}

/** A key stands for the object and the folder of that name. If there is neither, it stands for every key that begins so. */
async function objectsAt(objects: S3Objects, key: string): Promise<StoredObject[]> {
  if (key === '' || key.endsWith('/')) return below(objects, key);
  let named: StoredObject[] = [];
  try {
    for await (const first of objects.list(key)) {
      if (first.key === key) named = [first];
      break;
    }
  } catch (error) {
    // Credentials may be allowed to get an object, or to list a folder, and nothing more.
    if (!isFailure(error, 'credentials')) throw error;
    if (await objects.get(key, { start: 0, end: 1 }).catch(() => undefined)) return [{ key, bytes: 0 }];
  }
  named = named.concat(await below(objects, `${key}/`));
  return named.length > 0 ? named : below(objects, key);
}

export async function listObjects(address: string, s3: S3Options | undefined): Promise<{ name: string; size: number }[]> {
  const [objects, key] = locate(address, s3);
  const found = await objectsAt(objects, key).catch(throwForHunt);
  if (found.length > 0) return found.map((object) => ({ name: objects.location + object.key, size: object.bytes }));
  const remedy = key.includes('*') ? 'Give a prefix, without a wildcard.' : 'Check the prefix, in which letter case counts.';
  throw new Failure('not_found', 'No object is there', { remedy });
}

export async function* readObject(address: string, s3: S3Options | undefined): AsyncGenerator<Buffer> {
  const [objects, key] = locate(address, s3);
  try {
    yield* objects.stream(key);
  } catch (error) {
    throwForHunt(error);
  }
}
