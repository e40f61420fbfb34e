import { hash } from 'node:crypto';
import { parse } from 'lossless-json';
import { Response } from 'undici';
import { z } from 'zod';
import { bodyOf, json, HttpError, route, type Call, type Route } from './protocol.js';
import type { Task } from './worker-reports.js';

/** The task's fields that come from its submission. `request` holds the whole submission, for tests to inspect. */
export type Submitted = Pick<Task, 'label' | 'customData' | 'fileName' | 'hashes'> & { request: Record<string, unknown> };

interface Receiver {
  server: { url: string };
  submit(submitted: Submitted, sync: boolean): Task;
  information(task: Task, query: URLSearchParams): object;
}

export async function readForm({
  body,
  headers,
}: Call): Promise<{ fields: Record<string, unknown>; name: string; content: Buffer }> {
  const response: { formData(): Promise<Iterable<[string, unknown]>> } = new Response(body, {
    headers: { 'content-type': headers['content-type'] ?? '' },
  });
  const { file, ...fields } = Object.fromEntries(await response.formData());
  if (!(file instanceof File)) throw new HttpError(400, 'file is required');
  return { fields, name: file.name, content: Buffer.from(await file.arrayBuffer()) };
}

/** Parses `custom_data`. If it is not JSON, it is left out of the report. */
function readCustomData(text: unknown): unknown {
  try {
    return parse(text as string);
  } catch {
    return undefined;
  }
}

export function submissionRoutes(
  { pathWord, labelHeader }: { pathWord: string; labelHeader: string },
  choose: () => Receiver,
): Route[] {
  const common = (request: Record<string, unknown>, { headers }: Call): Submitted => ({
    request,
    label: headers[labelHeader.toLowerCase()] as string | undefined,
    customData: readCustomData(request.custom_data),
  });

  async function upload(call: Call): Promise<Submitted> {
    const { fields, name, content } = await readForm(call);
    const hashes = Object.fromEntries(['md5', 'sha1', 'sha256'].map((algorithm) => [algorithm, hash(algorithm, content)]));
    const submitted = common(fields, call);
    const supplied = z.object({ integrity_check_hash: z.string() }).safeParse(submitted.customData).data?.integrity_check_hash;
    if (supplied && supplied.toLowerCase() !== hashes.sha1)
      throw new HttpError(400, `integrity check failed: calculated ${hashes.sha1}, supplied ${supplied}`);
    return { ...submitted, fileName: name, hashes };
  }

  /** Reads a submission that names a URL or an image. Nothing is downloaded: the file is made up. */
  const reference =
    (field: string) =>
    (call: Call): Submitted => {
      const request = bodyOf(call, z.looseObject({ [field]: z.string() }));
      return { ...common(request, call), fileName: request[field] };
    };

  const submit = (path: string, read: (call: Call) => Submitted | Promise<Submitted>, sync = false): Route =>
    route('POST', `/api/${pathWord}/v1/${path}`, async (call) => {
      const worker = choose();
      const task = worker.submit(await read(call), sync);
      if (sync) return json(worker.information(task, call.query));
      return json({ task_url: `${worker.server.url}/api/${pathWord}/v1/task/${task.id}` }, 201);
    });
  return [
    submit('upload', upload),
    submit('upload/sync', upload, true),
    submit('submit-url', reference('url')),
    submit('submit-container-image', reference('image')),
  ];
}
