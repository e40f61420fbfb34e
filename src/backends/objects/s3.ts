import { hash } from 'node:crypto';
import { createReadStream, createWriteStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import {
  DeleteObjectCommand,
  GetBucketLifecycleConfigurationCommand,
  GetBucketVersioningCommand,
  GetObjectCommand,
  ListObjectsV2Command,
  NoSuchKey,
  PutObjectCommand,
  type PutObjectCommandInput,
  S3Client,
} from '@aws-sdk/client-s3';
import { errorCode } from '../../core/failure.js';
import { hashOfFile } from '../../core/scratch.js';
import { asBuffer } from '../../core/thread.js';
import { configuredCredentials, silenceAwsNotice, type AwsCredentials } from '../aws.js';
import type { ByteRange, Objects, StoredObject } from './objects.js';
import { statusOf, translateS3Error } from './s3-failure.js';
import type { S3Options } from './s3-options.js';

const withMd5 = (Body: Uint8Array): Partial<PutObjectCommandInput> => ({ Body, ContentMD5: hash('md5', Body, 'base64') });

/** How often in a row a download is taken up again without a byte coming of it. */
const MAX_RESUMPTIONS = 3;

interface AwsSettings {
  endpoint?: string;
  region: string;
  credentials?: AwsCredentials;
  requestHandler: { connectionTimeout: number; socketTimeout: number };
}

/** What a client of any AWS service is made with. */
export function awsSettings(options: S3Options): AwsSettings {
  const { endpoint, region } = options;
  silenceAwsNotice();
  return {
    endpoint,
    region: region ?? (process.env.AWS_REGION || process.env.AWS_DEFAULT_REGION || 'us-east-1'),
    credentials: configuredCredentials(options),
    requestHandler: { connectionTimeout: 10_000, socketTimeout: 60_000 },
  };
}

export class S3Objects implements Objects {
  readonly location: string;
  private readonly client: S3Client;

  constructor(private readonly options: S3Options) {
    this.location = `s3://${options.bucket}/${options.prefix}`;
    this.client = new S3Client({
      ...awsSettings(options),
      followRegionRedirects: true,
      forcePathStyle: options.force_path_style,
      // Many stores refuse the SDK's default checksum headers. Uploads carry Content-MD5 instead, which all of them check.
      requestChecksumCalculation: 'WHEN_REQUIRED',
      responseChecksumValidation: 'WHEN_REQUIRED',
    });
  }

  async put(key: string, body: Uint8Array): Promise<void> {
    await this.upload(key, withMd5(body)).catch(this.throwFailure);
  }

  create(key: string, body: Uint8Array): Promise<boolean> {
    return this.upload(key, { ...withMd5(body), IfNoneMatch: '*' }).then(
      () => true,
      (error: unknown) => (statusOf(error) === 412 ? false : this.throwFailure(error)),
    );
  }

  async get(key: string, range?: ByteRange): Promise<Buffer | undefined> {
    try {
      const Range = range && `bytes=${range.start}-${range.end - 1}`;
      const { Body } = await this.client.send(new GetObjectCommand({ ...this.address(key), Range }));
      return asBuffer((await Body?.transformToByteArray()) ?? new Uint8Array());
    } catch (error) {
      if (statusOf(error) === 416) return Buffer.alloc(0);
      return error instanceof NoSuchKey ? undefined : this.throwFailure(error);
    }
  }

  async putFile(key: string, path: string): Promise<void> {
    const [ContentMD5, { size }] = [await hashOfFile('md5', path), await stat(path)];
    const Body = createReadStream(path);
    await this.upload(key, { Body, ContentMD5, ContentLength: size })
      .catch(this.throwFailure)
      .finally(() => Body.destroy());
  }

  async getFile(key: string, path: string): Promise<boolean> {
    try {
      const { Body } = await this.client.send(new GetObjectCommand(this.address(key)));
      await pipeline(Body as Readable, createWriteStream(path));
      return true;
    } catch (error) {
      if (errorCode(error) === 'ENOSPC') throw error;
      return error instanceof NoSuchKey ? false : this.throwFailure(error);
    }
  }

  /** Yields an object's bytes. A download that breaks goes on from where it was, unless the object has changed. */
  async *stream(key: string): AsyncGenerator<Buffer> {
    let [at, fruitless] = [0, 0];
    for (let IfMatch: string | undefined; ;) {
      const command = new GetObjectCommand({ ...this.address(key), IfMatch, Range: at > 0 ? `bytes=${at}-` : undefined });
      const { Body, ETag, ContentRange, ContentLength = Infinity } = await this.client.send(command).catch(this.throwFailure);
      const end = at + ContentLength;
      IfMatch = ETag;
      try {
        if (at > 0 && !ContentRange?.startsWith(`bytes ${at}-`)) throw new Error('The download broke off, and cannot be resumed');
        for await (const part of Body as AsyncIterable<Buffer>) {
          [at, fruitless] = [at + part.length, 0];
          yield part;
        }
        return;
      } catch (error) {
        if (at === end) return;
        if (++fruitless > MAX_RESUMPTIONS) this.throwFailure(error);
      } finally {
        (Body as Readable).destroy();
      }
    }
  }

  async *list(folder: string, after?: string, MaxKeys?: number): AsyncIterable<StoredObject> {
    const { bucket: Bucket, prefix } = this.options;
    let ContinuationToken: string | undefined;
    do {
      const StartAfter = after && prefix + after;
      const command = new ListObjectsV2Command({ Bucket, Prefix: prefix + folder, StartAfter, ContinuationToken, MaxKeys });
      const page = await this.client.send(command).catch(this.throwFailure);
      for (const { Key = '', Size = 0 } of page.Contents ?? []) yield { key: Key.slice(prefix.length), bytes: Size };
      ContinuationToken = page.NextContinuationToken;
    } while (ContinuationToken);
  }

  async delete(key: string): Promise<void> {
    await this.client.send(new DeleteObjectCommand(this.address(key))).catch((error: unknown) => {
      // AWS deletes a missing object without complaint, but some stores report it.
      if (!(error instanceof Error && error.name === 'NoSuchKey')) this.throwFailure(error);
    });
  }

  /** A copy gets a new time. An endpoint tells nothing, since two networks may have the same name. AWS's buckets have unique ones. */
  async marksOf(key: string): Promise<string[] | undefined> {
    // The answer to a HEAD has no body, so a wrong clock could not be told from wrong keys.
    const { Bucket, Key } = this.address(key);
    const page = await this.client.send(new ListObjectsV2Command({ Bucket, Prefix: Key, MaxKeys: 1 })).catch(this.throwFailure);
    const found = page.Contents?.find((object) => object.Key === Key);
    return found && [`${this.location} ${found.LastModified?.toISOString()}`, ...(this.options.endpoint ? [] : [this.location])];
  }

  async oldVersionDays(): Promise<number> {
    const { bucket: Bucket, prefix } = this.options;
    const { Status } = await this.client.send(new GetBucketVersioningCommand({ Bucket })).catch(this.throwFailure);
    if (!Status) return 0;
    const { Rules = [] } = await this.client
      .send(new GetBucketLifecycleConfigurationCommand({ Bucket }))
      .catch((error: unknown) => (statusOf(error) === 404 ? { Rules: [] } : this.throwFailure(error)));
    // Only a rule that covers every one of our objects counts.
    const days = Rules.map(({ Status, Filter = {}, NoncurrentVersionExpiration: expiry, ...rule }) => {
      // A rule in S3's older form has its prefix outside the filter.
      const { Prefix: covered = (rule as { Prefix?: string }).Prefix ?? '', ...narrower } = Filter;
      const isWhole = prefix.startsWith(covered) && !Object.values(narrower).some(Boolean) && !expiry?.NewerNoncurrentVersions;
      return (Status === 'Enabled' && isWhole && expiry?.NoncurrentDays) || Infinity;
    });
    return Math.min(...days);
  }

  close(): void {
    this.client.destroy();
  }

  private address(key: string): { Bucket: string; Key: string } {
    return { Bucket: this.options.bucket, Key: this.options.prefix + key };
  }

  private upload(key: string, content: Partial<PutObjectCommandInput>): Promise<unknown> {
    const { kms_key_id: SSEKMSKeyId, server_side_encryption: ServerSideEncryption = SSEKMSKeyId ? 'aws:kms' : undefined } =
      this.options;
    return this.client.send(new PutObjectCommand({ ...content, ...this.address(key), ServerSideEncryption, SSEKMSKeyId }));
  }

  private readonly throwFailure = (cause: unknown): never => {
    throw translateS3Error(cause, this.options.bucket);
  };
}
