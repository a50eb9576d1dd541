<?xml version="1.0" encoding="utf-8"?>
<rss version="2.0">
  <channel>
    <title>The Wrenfield Crier</title>
    <link>https://crier.example/</link>
    <description>Made-up news from a made-up town.</description>
    <item>
      <title>Library opens on Sundays</title>
      <description>The reading room will be open from ten to four, starting this week.</description>
      <pubDate>Mon, 02 Mar 2026 16:00:00 GMT</pubDate>
    </item>
    <item>
      <title>Mill Bridge reopens</title>
      <description>&lt;p&gt;Repairs ended &lt;b&gt;two weeks&lt;/b&gt; early, and buses are back on their old route.&lt;/p&gt;</description>
      <pubDate>Tue, 03 Mar 2026 05:30:00 GMT</pubDate>
    </item>
    <item>
      <title>Frost tonight</title>
      <description>Gardeners should cover their seedlings before dusk.</description>
      <pubDate>Tue, 03 Mar 2026 05:00:00 GMT</pubDate>
    </item>
  </channel>
</rss>
