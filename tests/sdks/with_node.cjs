// Uses Firecrawl's Node client. Takes the API's URL, its key and a site's URL.

const assert = require("node:assert/strict");
const { Firecrawl } = require("@mendable/firecrawl-js");

async function main(apiUrl, apiKey, site) {
  const client = new Firecrawl({ apiKey, apiUrl });

  const page = await client.scrape(`${site}/`, { formats: ["markdown"] });
  assert.equal(page.markdown, "# Home\n\nWarm the pot.");
  assert.equal(page.metadata.sourceURL, `${site}/`);

  const crawl = await client.crawl(`${site}/docs/`, { limit: 10, pollInterval: 1 });
  assert.deepEqual([crawl.status, crawl.data.length], ["completed", 4]);

  const batch = await client.batchScrape([`${site}/shop`, `${site}/closed`], {
    options: { formats: ["rawHtml"] },
    pollInterval: 1,
  });
  assert.match(batch.data[0].rawHtml, /<nav>/);
  assert.deepEqual((await client.getBatchScrapeErrors(batch.id)).robotsBlocked, [`${site}/closed`]);

  const { links } = await client.map(`${site}/`, { search: "green" });
  assert.deepEqual(
    links.map((link) => link.url),
    [`${site}/docs/green`],
  );

  await assert.rejects(client.startCrawl(`${site}/`, { allowExternalLinks: true }), /`allowExternalLinks`/);
  console.log("done");
}

main(...process.argv.slice(2));
