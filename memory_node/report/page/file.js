// A report, whose contents are in the file.

source = {
  title: 'Memory report',
  isLive: false,
  absence: 'was evicted, forgotten or left out of this report',
  imageOf: (id) => episodeOf.get(id)?.image,
  find: async () => episodeOf,
};

begin(JSON.parse(byId('contents').textContent));
