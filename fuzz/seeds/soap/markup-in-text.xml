<Envelope><a>198.51<!-- a comment -->.100.&#49;<![CDATA[0]]></a><b><![CDATA[a]]>&amp;<![CDATA[&b]]></b></Envelope>
